from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.kernels import Kernel
from hotloop.experiment.workflow.timeouts import note_timeout
from hotloop.experiment.workflow.tuning import compare_searches

with job(snakemake):
    files, params = snakemake.input, snakemake.params
    timed_out = compare_searches(
        Kernel(**params.kernel),
        Path(snakemake.output[0]),
        model=Path(files.model[0]) if files.model else None,
        plugins=list(files.plugins),
        seconds=params.seconds,
        seeds=params.seeds,
        threads=params.threads,
        timeout=params.searching + params.timeout,
    )
    if timed_out:
        note_timeout(params)
