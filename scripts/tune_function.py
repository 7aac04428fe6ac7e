from pathlib import Path

from hotloop.experiment.workflow.functions import tune_function
from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.timeouts import note_timeout

with job(snakemake):
    params = snakemake.params
    file, folder = Path(snakemake.input[0]), Path(snakemake.output[0])
    limit = params.budget + params.timeout
    if tune_function(file, folder, limit, params.threads, budget=params.budget, seed=params.seed):
        note_timeout(params)
