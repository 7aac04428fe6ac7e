from pathlib import Path

from hotloop.experiment.workflow.job import job
from hotloop.support.files import write_json, write_text
from hotloop.trace.analyse.summary import analysis_of
from hotloop.trace.analyse.views import write_view
from hotloop.trace.et.folder import read_traces
from hotloop.trace.report.page import render
from hotloop.trace.validate import validate

with job(snakemake):
    traces = read_traces(Path(snakemake.input[0]))
    analysis = analysis_of(traces)
    write_json(
        Path(snakemake.output.summary), analysis.document() | {"problems": list(map(str, validate(traces)))}
    )
    write_text(Path(snakemake.output.page), render(analysis, snakemake.wildcards.run))
    write_view(traces, Path(snakemake.output.timeline), "perfetto")
