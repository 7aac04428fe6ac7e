from pathlib import Path

from hotloop.bench.networks.capture import Job, capture_model
from hotloop.experiment.workflow.job import job

with job(snakemake):
    params = snakemake.params
    capture_model(
        Job(params.model, Path(snakemake.output[0]), params.steps),
        params.ranks,
        params.threads,
        params.timeout,
    )
