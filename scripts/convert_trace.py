from pathlib import Path

from hotloop.trace.convert.files import convert_folder
from hotloop.workflow.job import job

with job(snakemake):
    first = Path(snakemake.input[0])
    for result in convert_folder(
        first if first.is_dir() else first.parent, Path(snakemake.output[0]), snakemake.threads
    ):
        print(result.summary, *result.notes)
