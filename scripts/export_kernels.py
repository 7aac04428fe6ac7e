from pathlib import Path

from hotloop.workflow.job import job
from hotloop.workflow.kernels import Kernel, export_kernel
from hotloop.workflow.timeouts import note_timeout

with job(snakemake):
    for kernel in snakemake.params.kernels:
        if export_kernel(Kernel(**kernel), Path(snakemake.output[0]), snakemake.params.timeout):
            note_timeout(snakemake.params)
