from pathlib import Path

from hotloop.experiment.report.figures import STORED, draw
from hotloop.experiment.report.table import read_csv
from hotloop.experiment.workflow.job import job

with job(snakemake):
    (folder := Path(snakemake.output[0])).mkdir(parents=True, exist_ok=True)
    for path in map(Path, snakemake.input.own):
        draw(read_csv(path), folder / path.stem)
    for path in map(Path, snakemake.input.stored):
        draw(read_csv(path), folder / path.stem, STORED)
