from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.support.files import write_json
from hotloop.trace.et.folder import read_traces
from hotloop.trace.simulate.estimate import WhatIf
from hotloop.trace.simulate.run import simulate

with job(snakemake):
    traces, params, folder = (
        read_traces(Path(snakemake.input[0])),
        snakemake.params,
        Path(snakemake.output.folder),
    )
    try:
        result = simulate(
            traces, WhatIf(params.bandwidth, params.latency), folder, params.program, params.timeout
        )
    finally:
        # Snakemake removes the folder of a job that fails.
        if (log := folder / "astra-sim.log").exists():
            print(log.read_text(errors="replace")[-20_000:])
    write_json(Path(snakemake.output.summary), result)
