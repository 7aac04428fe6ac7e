from pathlib import Path

from hotloop.experiment.report.agreement import agreement
from hotloop.experiment.workflow.job import job
from hotloop.pages.spreadsheets import write_csv
from hotloop.support.errors import HotloopError

with job(snakemake):
    fresh = Path(snakemake.input.fresh)
    table = agreement(fresh, [Path(path) for path in snakemake.input.published])
    print(table.to_string(index=False, float_format="%.3g", na_rep=""), flush=True)
    if differing := list(table.loc[~table["agrees"], "kernel"]):
        raise HotloopError(
            f"{fresh}: differs from the published results beyond noise: {', '.join(differing)}."
        )
    write_csv(table, Path(snakemake.output[0]))
