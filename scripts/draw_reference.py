from pathlib import Path

from hotloop.experiment.report.figures import draw_reference
from hotloop.experiment.workflow.job import job

with job(snakemake):
    draw_reference([Path(path) for path in snakemake.input], Path(snakemake.output[0]))
