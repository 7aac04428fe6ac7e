from pathlib import Path

import pandas as pd

from hotloop.accelerate.run import read_result
from hotloop.bench.table import read_table as read_backends
from hotloop.costmodel.evaluate import METRICS
from hotloop.dataset.table import read_table
from hotloop.experiment.report.page import render
from hotloop.experiment.report.run import Run, read_tuning
from hotloop.experiment.report.table import read_comparisons
from hotloop.experiment.report.traces import TraceRun
from hotloop.experiment.workflow.functions import function_table
from hotloop.experiment.workflow.job import job
from hotloop.programs.profile import FORMAT as PROFILE
from hotloop.support.files import write_text

with job(snakemake):
    files = snakemake.input
    run = Run(
        config=snakemake.params.settings,
        comparison=read_comparisons([Path(path) for path in files.comparisons]),
        tunings={
            (folder.parent.name, folder.name): read_tuning(folder) for folder in map(Path, files.tunings)
        },
        dataset=read_table(Path(files.dataset)),
        metrics=METRICS.read_whole(Path(files.metrics)),
        curve=pd.read_csv(files.curve),
        predictions=pd.read_parquet(files.predictions),
        kernel_profile=PROFILE.read_whole(Path(files.kernel_profile)),
        dataset_profile=PROFILE.read_whole(Path(files.dataset_profile)),
        modes=pd.read_csv(files.modes[0]) if files.modes else None,
        functions=function_table([Path(path) for path in files.functions]) if files.functions else None,
        backends=read_backends(Path(files.bench)),
        accelerated=[read_result(Path(folder)) for folder in files.accelerated],
        traces=[
            TraceRun.read(Path(path).parent) for path in files.traces if Path(path).name == "analysis.json"
        ],
    )
    write_text(Path(snakemake.output[0]), render(run))
