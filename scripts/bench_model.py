from pathlib import Path

import hotloop
from hotloop.errors import refuse_full_disk
from hotloop.workflow.job import job

with job(snakemake):
    params, threads = snakemake.params, int(snakemake.wildcards.workers)
    for row in hotloop.benchmark(params.model, Path(snakemake.output[0]), threads=threads, **params.options):
        print(row["backend"], row["status"], row["note"])
        refuse_full_disk(row["note"] or "", snakemake.output[0])
