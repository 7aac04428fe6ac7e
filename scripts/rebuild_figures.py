from pathlib import Path

from hotloop.report.published import rebuild
from hotloop.workflow.job import job

with job(snakemake):
    rebuild([Path(path) for path in snakemake.input], Path(snakemake.output[0]))
