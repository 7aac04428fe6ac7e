from pathlib import Path

from hotloop.experiment.workflow.generation import generate_shard
from hotloop.experiment.workflow.job import job

with job(snakemake):
    generate_shard(Path(snakemake.input[0]), snakemake.params.seeds, Path(snakemake.output[0]))
