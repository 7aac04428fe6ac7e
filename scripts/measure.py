from pathlib import Path

from hotloop.dataset.measure import measure_builds
from hotloop.measure.limits import Limits
from hotloop.workflow.job import job

with job(snakemake):
    limits = dict(snakemake.params.limits)
    measure_builds(
        Path(snakemake.input[0]),
        Path(snakemake.output[0]),
        threads=snakemake.params.threads,
        limits=Limits(timeout_s=limits.pop("timeout"), **limits),
    )
