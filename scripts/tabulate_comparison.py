from pathlib import Path

from hotloop.experiment.report.table import read_comparisons
from hotloop.experiment.workflow.job import job
from hotloop.pages.spreadsheets import write_csv

with job(snakemake):
    write_csv(read_comparisons([Path(path) for path in snakemake.input]), Path(snakemake.output[0]))
