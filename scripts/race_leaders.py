from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.kernels import Kernel
from hotloop.experiment.workflow.timeouts import note_timeout
from hotloop.experiment.workflow.tuning import compare_modes

with job(snakemake):
    params = snakemake.params
    folders = dict(zip(params.modes, map(Path, snakemake.input), strict=True))
    timed_out = compare_modes(
        Kernel(**params.kernel),
        folders,
        Path(snakemake.output[0]),
        params.threads,
        params.timeout,
        params.budget,
    )
    if timed_out:
        note_timeout(params)
