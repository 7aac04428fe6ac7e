from pathlib import Path

from hotloop.workflow.job import job
from hotloop.workflow.kernels import Kernel, export_kernel

with job(snakemake):
    for kernel in snakemake.params.kernels:
        export_kernel(Kernel(**kernel), Path(snakemake.output[0]), snakemake.params.timeout)
