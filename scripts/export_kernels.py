from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.kernels import Kernel, export_kernel
from hotloop.experiment.workflow.timeouts import note_timeout

with job(snakemake):
    for kernel in snakemake.params.kernels:
        if export_kernel(Kernel(**kernel), Path(snakemake.output[0]), snakemake.params.timeout):
            note_timeout(snakemake.params)
