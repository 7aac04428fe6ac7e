from pathlib import Path

from hotloop.workflow.job import job
from hotloop.workflow.kernels import Kernel, compare_tuned
from hotloop.workflow.timeouts import note_timeout

with job(snakemake):
    params = snakemake.params
    folder, output = Path(snakemake.input[0]), Path(snakemake.output[0])
    timed_out = compare_tuned(
        Kernel(**params.kernel), folder, output, params.threads, params.timeout, params.peers
    )
    if timed_out:
        note_timeout(params)
