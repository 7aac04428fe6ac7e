from pathlib import Path

from hotloop.experiment.report.table import write_versioned
from hotloop.experiment.report.variants import compare_variants
from hotloop.experiment.workflow.job import job

with job(snakemake):
    folders = {name: list(map(Path, own)) for name, own in snakemake.params.folders.items()}
    rows = compare_variants(snakemake.params.variants, folders)
    write_versioned(rows, Path(snakemake.output[0]))
