from pathlib import Path

from hotloop.api import benchmark
from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.timeouts import note_timeout
from hotloop.support.errors import refuse_machine_fault

with job(snakemake):
    params, threads = snakemake.params, int(snakemake.wildcards.workers)
    options = params.options | {"threads": threads, "timeout": params.timeout}
    for row in benchmark(params.model, Path(snakemake.output[0]), **options):
        print(row["backend"], row["status"], row["note"])
        if row["status"] == "timeout":
            note_timeout(params)
        elif row["status"] != "unavailable":
            refuse_machine_fault(row["note"] or "", snakemake.output[0])
