from pathlib import Path

from hotloop.experiment.workflow.conversion import convert_shard
from hotloop.experiment.workflow.job import job

with job(snakemake):
    convert_shard(Path(snakemake.input[0]), Path(snakemake.output[0]))
