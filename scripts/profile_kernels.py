import json
from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.kernels import Kernel, profile_kernels
from hotloop.support.files import write_text

with job(snakemake):
    profile = profile_kernels([Kernel(**kernel) for kernel in snakemake.params.kernels])
    write_text(Path(snakemake.output[0]), json.dumps(profile, indent=2))
