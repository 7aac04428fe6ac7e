from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.kernels import Kernel
from hotloop.experiment.workflow.timeouts import note_timeout
from hotloop.experiment.workflow.tuning import compare_tuned

with job(snakemake):
    params = snakemake.params
    folder, output = Path(snakemake.input[0]), Path(snakemake.output[0])
    timed_out = compare_tuned(
        Kernel(**params.kernel), folder, output, params.threads, params.timeout, params.peers
    )
    if timed_out:
        note_timeout(params)
