"""The time and memory of a full analysis, for whole commands with their start-up.

Usage: python benchmarks/trace_analysis_speed.py TRACE.json.gz OUTPUT.csv [PYTHON_WITH_HTA]

The trace is a Kineto file of one rank, alone in its folder. A copy with ten times its events shows
how the cost grows.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
from trace_speed import cost

from hotloop.experiment.report.table import write_versioned
from hotloop.measure.machine import cpu_name
from hotloop.support.files import read_text

REPEATS, COPIES = 3, 10
TABLES = """
import sys
from hta.trace_analysis import TraceAnalysis
run = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
for table in ("temporal_breakdown", "gpu_kernel_breakdown", "idle_time_breakdown"):
    getattr(run, f"get_{table}")(visualize=False)
run.get_cuda_kernel_launch_stats(visualize=False)
run.get_queue_length_summary(), run.get_memory_bw_summary(), run.get_aten_op_kernels_and_delay()
run.get_gpu_user_annotation_breakdown(use_gpu_annotation=False, visualize=False)
"""
PATH = "assert run.critical_path_analysis(rank=0, annotation='', instance_id=None)[0].summary() is not None"
_IDS = ("External id", "correlation", "Record function id", "Sequence number")


def repeated(trace: Path, output: Path) -> None:
    """One copy of its events after the other."""
    document = json.loads(read_text(trace))
    events = document.pop("traceEvents")
    timed = [each for each in events if each.get("ph") == "X"]
    span = max(each["ts"] + each["dur"] for each in timed) - min(each["ts"] for each in timed)
    with output.open("w") as file:
        file.write(json.dumps(document)[:-1] + ', "traceEvents": [{}')
        for copy in range(COPIES):
            for event in events:
                args = event.get("args", {})
                ids = {key: args[key] + 10**8 * copy for key in _IDS if args.get(key, 0) > 0}
                name = event.get("name", "")
                name += str(copy) * name.startswith("ProfilerStep#")
                moved = {"name": name, "ts": event.get("ts", 0) + span * copy, "args": args | ids}
                file.write(f",\n{json.dumps(event | moved)}")
        file.write("]}")


def main(trace: Path, output: Path, theirs: str | None) -> None:
    ours = f"{Path(sys.executable).parent}/hotloop|trace|analyze"
    with tempfile.TemporaryDirectory() as scratch:
        repeated(trace, longer := Path(scratch, "longer.json"))
        ways = {"hotloop": f"{ours}|{trace}", "hotloop, ten times the events": f"{ours}|{longer}"}
        if theirs:
            ways["HTA"] = f"{theirs}|-c|{TABLES}{PATH}|{trace.parent}"
            ways["HTA without the critical path"] = f"{theirs}|-c|{TABLES}|{trace.parent}"
        runs = [
            {name: cost(Path(scratch), command) for name, command in ways.items()} for _ in range(REPEATS)
        ]
    rows = [(name, *map(median, zip(*(run[name] for run in runs), strict=True)), cpu_name()) for name in ways]
    print(table := pd.DataFrame(rows, columns=["tool", "cpu_s", "peak_mib", "cpu"]))
    write_versioned(table, output)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), next(iter(sys.argv[3:]), None))
