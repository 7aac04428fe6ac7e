from pathlib import Path

import hotloop
from hotloop.workflow.job import job

with job(snakemake):
    params, threads = snakemake.params, int(snakemake.wildcards.workers)
    for row in hotloop.benchmark(params.model, Path(snakemake.output[0]), threads=threads, **params.options):
        print(row["backend"], row["status"], row["note"])
