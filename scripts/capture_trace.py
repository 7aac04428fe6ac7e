from pathlib import Path

from hotloop.trace.training import Job, capture_model
from hotloop.workflow.job import job

with job(snakemake):
    params = snakemake.params
    capture_model(
        Job(params.model, Path(snakemake.output[0]), params.steps),
        params.ranks,
        params.threads,
        params.timeout,
    )
