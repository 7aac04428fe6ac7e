from pathlib import Path

from hotloop.experiment.workflow.functions import function_table
from hotloop.experiment.workflow.job import job
from hotloop.pages.spreadsheets import write_csv

with job(snakemake):
    write_csv(function_table([Path(path) for path in snakemake.input]), Path(snakemake.output[0]))
