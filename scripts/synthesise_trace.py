from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.support.files import write_json
from hotloop.trace.et.folder import read_traces, write_traces
from hotloop.trace.synth.run import synthesise

with job(snakemake):
    params, folder = snakemake.params, Path(snakemake.output[0])
    made, report = synthesise(
        read_traces(Path(snakemake.input[0])), params.ranks, params.seed, params.updates
    )
    write_traces(made, range(len(made)), folder)
    write_json(folder / "fidelity.json", report)
