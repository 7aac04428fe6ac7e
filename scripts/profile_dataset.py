import json
from pathlib import Path

import pandas as pd

from hotloop.dataset.table import read_table
from hotloop.files import write_text
from hotloop.programs.load import load_program
from hotloop.programs.profile import profile_programs
from hotloop.workflow.job import job

with job(snakemake):
    rows = pd.concat(read_table(Path(path)) for path in snakemake.input)
    rows = rows[rows["baseline"] & (rows["status"] == "ok")]
    profile = profile_programs(load_program(row.path, json.loads(row.symbols)) for row in rows.itertuples())
    write_text(Path(snakemake.output[0]), json.dumps(profile, indent=2))
