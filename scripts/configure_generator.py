import json
from pathlib import Path

from hotloop.files import read_text, write_text
from hotloop.programs.profile import generator_config
from hotloop.workflow.generation import generator_text
from hotloop.workflow.job import job

with job(snakemake):
    profile, file = snakemake.input.profile, snakemake.input.file
    fitted = generator_config(json.loads(read_text(Path(profile[0])))) if profile else ""
    text = generator_text(fitted, file[0] if file else None, snakemake.params.settings, "config")
    write_text(Path(snakemake.output[0]), text)
