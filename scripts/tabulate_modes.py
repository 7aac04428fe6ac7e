from pathlib import Path

from hotloop.files import write_text
from hotloop.report.plots import search_time
from hotloop.report.table import read_modes, write_csv
from hotloop.workflow.job import job

with job(snakemake):
    rows = read_modes([Path(path) for path in snakemake.input])
    write_csv(rows, Path(snakemake.output.table))
    write_text(Path(snakemake.output.plot), search_time(rows))
