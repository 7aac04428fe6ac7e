from pathlib import Path

from hotloop.errors import HotloopError
from hotloop.report.agreement import agreement
from hotloop.report.table import write_csv
from hotloop.workflow.job import job

with job(snakemake):
    fresh = Path(snakemake.input.fresh)
    table = agreement(fresh, [Path(path) for path in snakemake.input.published])
    print(table.to_string(index=False, float_format="%.3g", na_rep=""), flush=True)
    if differing := list(table.loc[~table["agrees"], "kernel"]):
        raise HotloopError(
            f"{fresh}: differs from the published results beyond noise: {', '.join(differing)}."
        )
    write_csv(table, Path(snakemake.output[0]))
