from pathlib import Path

import pandas as pd

from hotloop.experiment.report.table import write_versioned
from hotloop.experiment.workflow.job import job

with job(snakemake):
    rows = pd.concat(map(pd.read_parquet, snakemake.input), ignore_index=True)
    write_versioned(rows, Path(snakemake.output[0]))
