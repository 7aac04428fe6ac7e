import json
from pathlib import Path

from hotloop.costmodel.evaluate import predictions, summary
from hotloop.costmodel.examples import read_examples
from hotloop.costmodel.predict import CostModel
from hotloop.costmodel.split import SHIPPED_SEED, split_of
from hotloop.costmodel.train import Settings, train
from hotloop.experiment.workflow.job import job
from hotloop.support.files import atomic, write_text

with job(snakemake):
    settings, seed, output = dict(snakemake.params.settings), snakemake.params.seed, snakemake.output
    shares = settings.pop("validation_share"), settings.pop("test_share")
    shipped = CostModel.load()
    continues = settings.pop("fine_tune") and settings["architecture"] == shipped.design.architecture
    scratch = Path(output.model).parent
    examples = read_examples([Path(path) for path in snakemake.input.dataset], scratch)
    chosen = [split_of(example.program, SHIPPED_SEED if continues else seed, *shares) for example in examples]
    splits = {
        split: examples.select(index for index, own in enumerate(chosen) if own == split)
        for split in ("train", "validation", "test")
    }
    splits["kernels"] = read_examples([Path(path) for path in snakemake.input.kernels], scratch)

    start = shipped if continues else None
    model, curve = train(
        splits["train"], splits["validation"], Settings(seed=seed, **settings), start, scratch
    )
    predicted = predictions(model, splits, seed)

    model.save(Path(output.model))
    write_text(Path(output.curve), curve.to_csv(index=False))
    write_text(
        Path(output.metrics), json.dumps(summary(predicted, splits) | {"fine_tuned": continues}, indent=2)
    )
    with atomic(Path(output.predictions)) as scratch:
        predicted.to_parquet(scratch)
