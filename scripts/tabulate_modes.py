from pathlib import Path

from hotloop.experiment.report.plots import search_time
from hotloop.experiment.report.table import read_modes
from hotloop.experiment.workflow.job import job
from hotloop.pages.spreadsheets import write_csv
from hotloop.support.files import write_text

with job(snakemake):
    rows = read_modes([Path(path) for path in snakemake.input])
    write_csv(rows, Path(snakemake.output.table))
    write_text(Path(snakemake.output.plot), search_time(rows))
