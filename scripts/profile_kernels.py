import json
from pathlib import Path

from hotloop.files import write_text
from hotloop.workflow.job import job
from hotloop.workflow.kernels import Kernel, profile_kernels

with job(snakemake):
    profile = profile_kernels([Kernel(**kernel) for kernel in snakemake.params.kernels])
    write_text(Path(snakemake.output[0]), json.dumps(profile, indent=2))
