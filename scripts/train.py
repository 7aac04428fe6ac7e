from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.models import train_model

with job(snakemake):
    params = snakemake.params
    files = {name: list(snakemake.input.get(name, ())) for name in ("dataset", "kernels", "start")}
    train_model(params.settings, params.seed, files, Path(snakemake.output.model).parent, params.baselines)
