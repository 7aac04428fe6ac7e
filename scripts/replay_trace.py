from pathlib import Path

from hotloop.errors import HotloopError
from hotloop.files import write_json
from hotloop.trace.et.folder import read_traces
from hotloop.trace.replay.run import VERSION, replay
from hotloop.workflow.job import job

with job(snakemake):
    traces, params = read_traces(Path(snakemake.input[0])), snakemake.params
    try:
        result = replay(traces, repeats=params.repeats, timeout=params.timeout)
    except HotloopError as error:  # A trace from a large machine may be past this one.
        result = {"version": VERSION, "failure": str(error)}
    write_json(Path(snakemake.output[0]), result)
