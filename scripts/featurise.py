from pathlib import Path

from hotloop.costmodel.examples import write_examples
from hotloop.costmodel.replay import replay_examples
from hotloop.dataset.table import read_table
from hotloop.experiment.workflow.job import job

with job(snakemake):
    write_examples(replay_examples(read_table(Path(snakemake.input[0]))), Path(snakemake.output[0]))
