from pathlib import Path

from hotloop.dataset.merge import merge_shards
from hotloop.experiment.workflow.job import job

with job(snakemake):
    shards, mlir = ([Path(path) for path in snakemake.input[name]] for name in ("shards", "mlir"))
    merge_shards(shards, Path(snakemake.output[0]), mlir)
