from hotloop.api import accelerate_model
from hotloop.experiment.workflow.job import job

with job(snakemake):
    params = snakemake.params
    accelerate_model(params.model, snakemake.output[0], threads=params.threads, **params.options)
