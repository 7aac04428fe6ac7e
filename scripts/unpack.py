from pathlib import Path

from hotloop.dataset.merge import unpack_shard
from hotloop.experiment.workflow.job import job

with job(snakemake):
    unpack_shard(Path(snakemake.input[0]), snakemake.params.programs, Path(snakemake.output[0]))
