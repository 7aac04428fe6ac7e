from pathlib import Path

from hotloop.dataset.measure import measure_builds
from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.timeouts import note_timeout
from hotloop.measure.limits import Limits

with job(snakemake):
    timed_out = measure_builds(
        Path(snakemake.input[0]),
        Path(snakemake.output[0]),
        threads=snakemake.params.threads,
        limits=Limits(timeout_s=snakemake.params.timeout, **snakemake.params.limits),
        twice=snakemake.params.twice,
    )
    if timed_out:
        note_timeout(snakemake.params)
