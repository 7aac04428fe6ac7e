"""Whether the first finding names a planted cause, and whether `--ranks` predicts a larger run.

Usage: python benchmarks/trace_findings.py FOLDER

It records into FOLDER, and writes FOLDER/trace_findings.csv and FOLDER/trace_scaling.csv.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from trace_runs import PLANTED_MS, STEPS, record

import hotloop
from hotloop.experiment.report.table import write_versioned
from hotloop.measure.machine import cpu_name
from hotloop.trace.load import load_run
from hotloop.trace.simulate.estimate import WhatIf, estimate

REPEATS = 3
SPLIT = ["sharded", "tensor"]


def findings(folder: Path) -> Iterator[dict]:
    for cause, planted in PLANTED_MS.items():
        for repeat in range(REPEATS):
            first = hotloop.analyze(folder / str(repeat) / cause)["findings"].iloc[0]
            cost = planted / (STEPS if cause == "step" else 1)
            own = {
                "cause": cause,
                "finding": first["title"],
                "planted_ms": cost,
                "saving_ms": first["saving_ms"],
            }
            yield own | {"ratio": first["saving_ms"] / cost, "cpu": cpu_name()}


def scaling(folder: Path) -> Iterator[dict]:
    for kind in SPLIT:
        predicted = estimate(load_run(folder / "two" / kind), WhatIf(ranks=4))["scaling"]
        tables = hotloop.analyze(folder / "four" / kind)
        nodes = [node for trace in load_run(folder / "four" / kind) for node in trace.nodes]
        recorded = {
            "flops": sum(node.attrs.get("num_ops", 0) for node in nodes) / 4 / STEPS,
            "bytes": sum(node.attrs.get("tensor_size", 0) for node in nodes) / 4 / STEPS,
            "transfer_bytes": tables["communication"]["bytes"].sum(),
        }
        for name, value in recorded.items():
            own = {
                "run": kind,
                "recognised": predicted["parallelism"],
                "figure": name,
                "at_2": predicted["before"][name],
            }
            yield own | {
                "predicted": predicted["after"][name],
                "recorded": value,
                "ratio": predicted["after"][name] / value,
            }


def main(folder: Path) -> None:
    for repeat in range(REPEATS):
        record(folder / str(repeat), list(PLANTED_MS), 2)
    record(folder / "two", SPLIT, 2)
    record(folder / "four", SPLIT, 4)
    for measure in (findings, scaling):
        print(table := pd.DataFrame(measure(folder)))
        write_versioned(table, folder / f"trace_{measure.__name__}.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
