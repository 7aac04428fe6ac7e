from pathlib import Path

from hotloop.accelerate.run import read_result
from hotloop.experiment.report.figures import draw
from hotloop.experiment.report.lanes import accelerate_table, model_table, trace_table
from hotloop.experiment.report.table import read_csv
from hotloop.experiment.report.traces import TraceRun
from hotloop.experiment.workflow.job import job

with job(snakemake):
    files, folder = snakemake.input, Path(snakemake.output[0])
    tables = {path.stem: read_csv(path) for path in map(Path, files.tune)}
    if files.bench:
        tables["backends"] = read_csv(Path(files.bench[0]))
    if files.model:
        tables["cost_model"] = model_table(Path(files.model[0]))
    runs = dict.fromkeys(Path(path).parent for path in files.trace)
    tables["traces"] = trace_table([TraceRun.read(run) for run in runs])
    tables["accelerate"] = accelerate_table([read_result(Path(path)) for path in files.accelerate])
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        if len(rows):
            draw(rows, folder / name)
