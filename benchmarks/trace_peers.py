"""hotloop's figures against those that the tests of Holistic Trace Analysis and TraceLens assert.

Usage: python benchmarks/trace_peers.py HTA_TEST_DATA TRACELENS_TEST_TRACES OUTPUT.csv

It prints each figure that differs by more than 2%, and writes how many agree.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from hotloop.experiment.report.table import write_versioned
from hotloop.trace.analyse.summary import Analysis, analysis_of
from hotloop.trace.et.values import parse
from hotloop.trace.load import load_run, only_steps

Figure = tuple[str, str, float, float]
"""Its kind, its name, their value and ours."""
TOLERANCE = 0.02


def of_hta(data: Path) -> Iterator[Figure]:
    """The values are those in its tests/test_trace_analysis.py, in microseconds."""
    tables = analysis_of(load_run(data / "mtia_trace_single_rank")).frames()
    device, kernels = tables["device"].iloc[0], tables["kernels"].set_index("name")["ms"] * 1000
    yield "device time", "idle", 5_648_827 / 13_328_347, device["idle_ms"] / device["ms"]
    yield "device time", "compute", 7_305_596 / 13_328_347, device["compute_ms"] / device["ms"]
    yield (
        "device time",
        "not compute",
        373_924 / 13_328_347,
        1 - (device["idle_ms"] + device["compute_ms"]) / device["ms"],
    )
    yield "kernels", "all", 7_305_597, 1000 * device["compute_ms"]
    yield "kernels", "add-dtype_Float", 77_283, kernels["add-dtype_Float"]
    yield "kernels", "dma_request", 400_892, kernels["dma_request"]
    stream = tables["launches"].set_index("lane").loc["device 9 stream 102"]
    yield from (
        ("launches", name, value, stream[name]) for name, value in (("mean_queue", 0.5), ("max_queue", 1))
    )
    first = tables["nodes"].query("name == 'aten::cat.out-dtype_Int-extraKey_2'").iloc[0]
    yield "launches", "one call", 435.2, first["launch_us"]
    yield "launches", "its kernel", 124.768, first["duration_us"]
    yield "launches", "its delay", 0, max(first["queued_us"] - first["launch_us"], 0)
    idle = tables["idle"].query("lane == 'device 9 stream 1' and cause == 'not launched yet'")
    yield "idle", "stream 1 waits for the host", 417_937, 1000 * idle["ms"].sum()

    # HTA leaves out the last step.
    tables = analysis_of(only_steps(load_run(data / "ns_resolution_trace"), range(101, 105))).frames()
    work = tables["nodes"].query("lane.str.startswith('device') and on != 'waiting'")
    yield "kernels", "count", 4876, len(work)
    tables = analysis_of(load_run(data / "negative_queue_length_values_check")).frames()
    yield "launches", "streams", 6, len(tables["launches"])
    copies = tables["kernels"].query("role in ('copy', 'memset')")["name"]
    yield "kernels", "kinds of copy", 4, copies.str.partition(" (")[0].nunique()


def of_tracelens(folder: Path) -> Iterator[Figure]:
    """Its regression tests compare with the CSV files beside each trace."""
    for timeline in sorted(folder.rglob("gpu_timeline.csv")):
        stem = timeline.parent.name.partition("_perf_report")[0].removesuffix("_recompute")
        traces = list(timeline.parent.parent.glob("*.json.gz" if stem == "perf_csvs" else f"{stem}.json.gz"))
        if len(traces) == 1:
            analysis, name = analysis_of(load_run(traces[0])), traces[0].relative_to(folder)
            for compare in (device_time, kernel_times, operator_costs):
                yield from (
                    (kind, f"{name}: {what}", *values)
                    for kind, what, *values in compare(timeline.parent, analysis)
                )


def device_time(folder: Path, analysis: Analysis) -> Iterator[Figure]:
    theirs = pd.read_csv(folder / "gpu_timeline.csv").set_index("type")["time ms"]
    if not theirs.index.is_unique:  # It is split into recomputation and the rest, which hotloop does not do.
        return
    ours = analysis.tables["device"].iloc[0] * analysis.run.steps
    names = {
        "computation": "compute_",
        "exposed_comm": "exposed_transfer_",
        "exposed_memcpy": "exposed_copy_",
    }
    for name, own in (names | {"idle": "idle_", "total": ""}).items():
        yield "device time", name, theirs[f"{name}_time"], ours[f"{own}ms"]


def kernel_times(folder: Path, analysis: Analysis) -> Iterator[Figure]:
    if not (file := folder / "kernel_summary.csv").exists():
        return
    ours, steps = analysis.tables["kernels"].set_index("name"), analysis.run.steps
    for name, rows in pd.read_csv(file).groupby("Kernel name"):
        own = ours.reindex([name], fill_value=0).iloc[0]
        values = {
            "sum": 1000 * own["ms"] * steps,
            "count": own["calls"] * steps,
            "min": own["min_us"],
            "max": own["max_us"],
        }
        for what, value in values.items():
            theirs = rows[f"Kernel duration (µs)_{what}"].agg("sum" if what == "count" else what)
            yield "kernels", f"{what} of {str(name)[:60]}", theirs, value


def operator_costs(folder: Path, analysis: Analysis) -> Iterator[Figure]:
    """Of products, convolutions and attention, by name and shapes. TraceLens also names inner operators."""
    sums: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(4))
    for each in analysis.run.contexts[0]:
        node, around, seen = each.node, each, set()
        own = [node.attrs.get("num_ops", 0), node.attrs.get("tensor_size", 0) * ("num_ops" in node.attrs)]
        while around and around.operator:
            if (key := (around.node.name, around.node.inputs.shapes)) not in seen:
                sums[key] += *own, node.duration * (not node.on_host), around is each
            seen.add(key)
            around = around.parent
    ours = {(name, str(parse(shapes))): own for (name, shapes), own in sums.items()}
    for file in (file for name in ("GEMM", "CONV_*", "SDPA_*") for file in folder.glob(f"{name}.csv")):
        rows = pd.read_csv(file)
        dims = rows["Input Dims_first"].map(lambda text: str(_lists(ast.literal_eval(text))))
        for key, own in rows.groupby([rows["name"], dims]):
            flops, size, micros, calls = ours.get(key, np.zeros(4))
            if flops:  # Otherwise hotloop reports them as unknown.
                kind, count = file.stem.partition("_")[0], own["name_count"]
                yield (
                    f"{kind} FLOPs",
                    str(key),
                    1e9 * np.average(own["GFLOPS_first"], weights=count),
                    flops / calls,
                )
                yield (
                    f"{kind} bytes",
                    str(key),
                    2**20 * np.average(own["Data Moved (MB)_first"], weights=count),
                    size / calls,
                )
            if calls:
                yield "operator time", str(key), own["Kernel Time (µs)_sum"].sum(), micros


def _lists(value: object) -> object:
    return list(map(_lists, value)) if isinstance(value, tuple | list) else value


def main(hta: Path, tracelens: Path, output: Path) -> None:
    found = [("HTA", *each) for each in of_hta(hta)] + [
        ("TraceLens", *each) for each in of_tracelens(tracelens)
    ]
    rows = pd.DataFrame(found, columns=["tool", "kind", "name", "theirs", "ours"])
    rows["agree"] = np.isclose(rows["ours"].astype(float), rows["theirs"], rtol=TOLERANCE, atol=1e-9)
    print(rows[~rows["agree"]].to_string(index=False))
    counts = (
        rows.groupby(["tool", "kind"], sort=False)["agree"].agg(figures="size", agree="sum").reset_index()
    )
    print(counts.to_string(index=False))
    write_versioned(counts, output)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
