from pathlib import Path

from hotloop.dataset.merge import merge_shards
from hotloop.workflow.job import job

with job(snakemake):
    merge_shards([Path(path) for path in snakemake.input], Path(snakemake.output[0]))
