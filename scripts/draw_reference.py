from pathlib import Path

from hotloop.report.figures import draw_reference
from hotloop.workflow.job import job

with job(snakemake):
    draw_reference([Path(path) for path in snakemake.input], Path(snakemake.output[0]))
