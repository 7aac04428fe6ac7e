from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.support.files import write_json
from hotloop.trace.analyse.summary import analyse
from hotloop.trace.analyse.views import write_view
from hotloop.trace.et.folder import read_traces
from hotloop.trace.validate import validate

with job(snakemake):
    traces = read_traces(Path(snakemake.input[0]))
    write_json(
        Path(snakemake.output.summary), analyse(traces) | {"problems": list(map(str, validate(traces)))}
    )
    write_view(traces, Path(snakemake.output.timeline), "perfetto")
