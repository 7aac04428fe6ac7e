from pathlib import Path

import pandas as pd

from hotloop.experiment.report.table import FORMAT, write_csv
from hotloop.experiment.workflow.job import job

with job(snakemake):
    rows = pd.concat(map(pd.read_parquet, snakemake.input), ignore_index=True)
    rows.insert(0, "version", FORMAT.version)
    write_csv(rows, Path(snakemake.output[0]))
