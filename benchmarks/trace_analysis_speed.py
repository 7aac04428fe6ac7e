"""The time and memory of a full analysis, for whole commands with their start-up.

Usage: python benchmarks/trace_analysis_speed.py OUTPUT.csv PYTHON_WITH_HTA TRACE...

Each trace is a Kineto file of one rank, alone in its folder. A copy of the first with ten times its events
shows how the cost grows.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing import Process
from pathlib import Path
from statistics import median

import pandas as pd
from trace_speed import cost

from hotloop.experiment.report.table import write_versioned
from hotloop.measure.machine import cpu_name
from hotloop.support.files import read_text

REPEATS, COPIES = 3, 10
TABLES = """
import subprocess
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


def costs(trace: Path, theirs: str, longer: Path | None) -> Iterator[tuple]:
    ours = f"{Path(sys.executable).parent}/hotloop|trace|analyze"
    ways = {"hotloop": f"{ours}|{trace}", "HTA's tables": f"{theirs}|-c|{TABLES}|{trace.parent}"}
    whole = f"{theirs}|-c|{TABLES}{PATH}|{trace.parent}"
    if subprocess.run(whole.split("|"), capture_output=True).returncode == 0:
        ways["HTA's tables and critical path"] = whole
    runs = [{name: cost(trace.parent, command) for name, command in ways.items()} for _ in range(REPEATS)]
    yield from ((name, *map(median, zip(*(run[name] for run in runs), strict=True))) for name in ways)
    if longer:
        yield "hotloop, ten times the events", *cost(trace.parent, f"{ours}|{longer}")


def main(output: Path, theirs: str, first: Path, *others: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # A command's peak memory would start at that of this process.
        (writer := Process(target=repeated, args=(first, longer := Path(scratch, "longer.json")))).start()
        writer.join()
        rows = [
            (trace.name.partition(".")[0], *row, cpu_name())
            for trace in (first, *others)
            for row in costs(trace, theirs, longer if trace is first else None)
        ]
    print(table := pd.DataFrame(rows, columns=["trace", "tool", "cpu_s", "peak_mib", "cpu"]))
    write_versioned(table, output)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], *(Path(each).resolve() for each in sys.argv[3:]))
