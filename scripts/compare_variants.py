from pathlib import Path

from hotloop.experiment.report.table import FORMAT, write_csv
from hotloop.experiment.report.variants import compare_variants
from hotloop.experiment.workflow.job import job

with job(snakemake):
    folders = {name: list(map(Path, own)) for name, own in snakemake.params.folders.items()}
    rows = compare_variants(snakemake.params.variants, folders)
    rows.insert(0, "version", FORMAT.version)
    write_csv(rows, Path(snakemake.output[0]))
