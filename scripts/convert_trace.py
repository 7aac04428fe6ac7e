from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.trace.convert.files import convert_folder

with job(snakemake):
    first = Path(snakemake.input[0])
    for result in convert_folder(
        first if first.is_dir() else first.parent, Path(snakemake.output[0]), snakemake.threads
    ):
        print(result.summary, *result.notes)
