from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.kernels import Kernel
from hotloop.experiment.workflow.timeouts import note_timeout
from hotloop.experiment.workflow.tuning import tune_kernel

with job(snakemake):
    params = snakemake.params
    # A null in the config leaves the choice to the tuner.
    options = {key: value for key, value in params.settings.items() if value is not None and key != "model"}
    timed_out = tune_kernel(
        Kernel(**params.kernel),
        Path(snakemake.output[0]),
        timeout=options["budget"] + params.timeout,
        cold=params.cold,
        model=Path(snakemake.input.model[0]) if snakemake.input.model else None,
        plugins=tuple(map(Path, snakemake.input.plugins)),
        threads=params.threads,
        seed=params.seed,
        **options,
    )
    if timed_out:
        note_timeout(params)
