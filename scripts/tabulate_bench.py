from pathlib import Path

from hotloop.bench.table import rows_in, write_table
from hotloop.experiment.workflow.job import job

with job(snakemake):
    rows = [row for folder in snakemake.input for row in rows_in(Path(folder))]
    write_table(Path(snakemake.output[0]).parent, rows)
