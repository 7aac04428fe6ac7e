from pathlib import Path

from hotloop.costmodel.examples import write_examples
from hotloop.costmodel.plugins import load_plugins
from hotloop.costmodel.replay import replay_examples, searched_examples
from hotloop.dataset.table import read_table
from hotloop.experiment.workflow.evaluated import signatures
from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.kernels import Kernel

with job(snakemake):
    files, details = [Path(path) for path in snakemake.input.measured], snakemake.params.details
    load_plugins(snakemake.input.plugins)
    if files[0].suffix == ".parquet":
        examples = replay_examples(read_table(files[0]), details)
    else:
        kernels = [Kernel(**each) for each in snakemake.params.kernels]
        examples = searched_examples(files, details, signatures(kernels))
    write_examples(examples, Path(snakemake.output[0]))
