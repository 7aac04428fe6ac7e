from pathlib import Path

from hotloop.dataset.build import build_samples
from hotloop.workflow.job import job

with job(snakemake):
    build_samples(
        Path(snakemake.input[0]),
        Path(snakemake.output[0]),
        jobs=snakemake.threads,
        timeout=snakemake.params.timeout,
    )
