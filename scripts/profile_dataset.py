import json
from pathlib import Path

import pandas as pd

from hotloop.dataset.origin import program_of
from hotloop.dataset.table import read_table
from hotloop.experiment.workflow.job import job
from hotloop.programs.profile import profile_programs
from hotloop.support.files import write_text

with job(snakemake):
    rows = pd.concat(read_table(Path(path)) for path in snakemake.input)
    rows = rows[rows["baseline"] & (rows["status"] == "ok")]
    profile = profile_programs(map(program_of, rows.to_dict("records")))
    write_text(Path(snakemake.output[0]), json.dumps(profile, indent=2))
