import time
from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.experiment.workflow.timeouts import note_timeout
from hotloop.support.errors import HotloopError, refuse_machine_fault
from hotloop.support.files import write_json
from hotloop.trace.et.folder import read_traces
from hotloop.trace.replay.run import FORMAT, replay

with job(snakemake):
    traces, params = read_traces(Path(snakemake.input[0])), snakemake.params
    begin = time.monotonic()
    try:
        result = replay(traces, repeats=params.repeats, timeout=params.timeout)
    except HotloopError as error:  # A trace from a large machine may be past this one.
        refuse_machine_fault(str(error), snakemake.input[0])
        if time.monotonic() - begin >= params.timeout:
            note_timeout(params)
        result = FORMAT.stamp({"failure": str(error)})
    write_json(Path(snakemake.output[0]), result)
