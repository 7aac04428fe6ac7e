from pathlib import Path

from hotloop.dataset.build import build_samples
from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.timeouts import note_timeout

with job(snakemake):
    timed_out = build_samples(
        Path(snakemake.input[0]),
        Path(snakemake.output[0]),
        jobs=snakemake.threads,
        timeout=snakemake.params.timeout,
    )
    if timed_out:
        note_timeout(snakemake.params)
