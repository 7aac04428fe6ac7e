"""The whole loop: a trace, its hot spots, their kernels, the projected step, and the measured one."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hotloop.accelerate.options import Options
from hotloop.bench.networks.load import BUNDLED, HUB, check_name, forget_network, load_network
from hotloop.measure.machine import available_cpus, cpu_name
from hotloop.search.outputs import check_writable
from hotloop.support.errors import HotloopError
from hotloop.support.files import write_json, write_text, writing
from hotloop.support.formats import Format
from hotloop.trace.et.folder import read_traces, write_traces
from hotloop.trace.et.graph import Trace
from hotloop.trace.simulate.estimate import WhatIf, estimate

FORMAT = Format("a result of `hotloop accelerate`", "Run that again.")
RESULT, REPORT = "result.json", "report.html"
_FOLDERS = ("trace", "projected", "kernels")
Say = Callable[[str], None]


def read_result(folder: Path) -> dict[str, Any]:
    return FORMAT.read_whole(folder / RESULT)


def accelerate(
    source: str, folder: Path, options: Options, say: Say, render: Callable[[dict[str, Any]], str]
) -> dict[str, Any]:
    """`source` is a model, or an ET, for which there is no step to measure. `render` makes the report."""
    is_trace = _is_trace(source)
    if not is_trace:
        check_name(source, "an ET, ")
    _check_output(folder, Path(source).expanduser() if is_trace else None)
    with tempfile.TemporaryDirectory(prefix="hotloop-") as name:
        scratch = Path(name)
        if not is_trace:
            say(f"recording {source}")
            _record(source, scratch, options)
        traces = read_traces(Path(source).expanduser() if is_trace else scratch / "trace")
        if not is_trace:
            traces[0].origin = source
        threads, notes = _threads(traces, options)
        with _thread_count(threads):
            result = _project(traces, scratch, options, say)
            result |= {"measured": [], "kernels": []} if is_trace else _measure(source, options, say)
        result = {
            "version": FORMAT.version,
            "source": source,
            "options": asdict(options) | {"threads": threads},
            "cpu": cpu_name(),
            "notes": notes + _caveats(result),
            **result,
        }
        _save(result, render(result), scratch, folder)
    return result


def _is_trace(source: str) -> bool:
    if source.lower().endswith((".et", ".et.gz")):
        return True
    is_model = source in BUNDLED or source.startswith(HUB) or source.lower().endswith(".py")
    return not is_model and Path(source).expanduser().exists()


def _check_output(folder: Path, trace: Path | None) -> None:
    check_writable(folder)
    if trace and any(trace.resolve().is_relative_to((folder / each).resolve()) for each in _FOLDERS[1:]):
        raise HotloopError(f"{folder}: holds the trace, which would be overwritten. Name another output.")
    with suppress(HotloopError):
        if "spots" in read_result(folder):
            return
    if taken := [each for each in (*_FOLDERS, REPORT, RESULT) if (folder / each).exists()]:
        raise HotloopError(f"{folder / taken[0]}: would be replaced. Move it, or name another folder.")


def _save(result: dict[str, Any], page: str, scratch: Path, folder: Path) -> None:
    """The result comes last, so that a folder which has one is whole."""
    with writing(folder):
        (folder / RESULT).unlink(missing_ok=True)
        for each in (each for each in _FOLDERS if (scratch / each).exists()):
            shutil.rmtree(folder / each, ignore_errors=True)
            shutil.copytree(scratch / each, folder / each)
        write_text(folder / REPORT, page)
        write_json(folder / RESULT, result)


def _record(model: str, scratch: Path, options: Options) -> None:
    from hotloop.bench.networks.capture import Job, capture_model
    from hotloop.trace.convert.files import convert_rank
    from hotloop.trace.convert.recordings import find_ranks

    capture_model(
        Job(model, scratch / "capture", inference=options.inference, on_cpu=True), 1, options.threads
    )
    convert_rank(find_ranks(scratch / "capture")[0], scratch / "trace" / "trace.0.et", 0)


def _threads(traces: list[Trace], options: Options) -> tuple[int, list[str]]:
    from hotloop.accelerate.hotspots import recorded_threads

    recorded, cpus = recorded_threads(traces), available_cpus()
    threads = options.threads or min(recorded or cpus, cpus)
    caveats = {
        f"The trace is from {recorded} threads, and the kernels were timed with {threads}.": (
            recorded not in (None, threads)
        ),
        f"{threads} threads shared {cpus} CPUs, which distorts every time.": threads > cpus,
    }
    return threads, [text for text, applies in caveats.items() if applies]


def _caveats(result: dict[str, Any]) -> list[str]:
    rows = [*result["spots"], *result["kernels"]]
    count = sum(row["busy"] for row in rows)
    notes = [
        f"{count} of {len(rows)} parts were raced on a busy machine. Run this again on an idle one."
    ] * bool(count)
    busy = any(row.get("busy") for row in result["measured"])
    return notes + ["The machine was busy while the steps were timed, so do not trust their ratios."] * busy


@contextmanager
def _thread_count(threads: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _project(traces: list[Trace], scratch: Path, options: Options, say: Say) -> dict[str, Any]:
    from hotloop.accelerate.hotspots import hot_spots
    from hotloop.accelerate.projection import projected, time_step
    from hotloop.accelerate.store import FASTER, LIBRARY
    from hotloop.accelerate.summary import row
    from hotloop.accelerate.tuning import tune_parts

    spots, before = hot_spots(traces, may_be_none=True), estimate(traces, WhatIf())
    say(f"tuning {len(spots)} hot spot{'s' * (len(spots) != 1)}")
    entries = tune_parts({spot.part: spot.calls for spot in spots}, options.budget / 4, options.budget)
    rows = []
    for number, spot in enumerate(spots, 1):
        entry, folder = entries[spot.part], scratch / "kernels" / str(number)
        write_text(folder / "operators.py", spot.part.module.code.strip() + "\n")
        for name in entry.files.keys() - {LIBRARY}:
            (folder / name).write_bytes(entry.files[name])
        if "tree.json" in entry.files:
            _write_sdfg(folder)
        rows.append(spot.row() | row(spot.part, entry.record) | {"saving_ms": 0.0})
        if entry.record.status == FASTER:
            rows[-1]["saving_ms"] = 1000 * spot.saving(rows[-1]["eager_ms"] / 1000, rows[-1]["speedup"])
    say("rebuilding a whole step, and timing it with and without kernels")
    after = projected(traces, time_step(traces, options.budget))
    write_traces(after, [each.rank for each in after], scratch / "projected")
    return {
        "spots": rows,
        "traced_ms": before["estimated_ms"],
        "projected_ms": estimate(after, WhatIf())["estimated_ms"],
    }


def _write_sdfg(folder: Path) -> None:
    from hotloop.codegen.sdfg import emit
    from hotloop.schedule.schedule import Schedule
    from hotloop.schedule.space import Candidate
    from hotloop.tree.stored import load

    start = Candidate(Schedule(), None, replace(load(folder / "tree.json"), vector_math=True))
    emit(start.after(Schedule.read(folder / "schedule.json").actions).tree).save(str(folder / "tuned.sdfg"))


def _measure(source: str, options: Options, say: Say) -> dict[str, Any]:
    import torch

    from hotloop.accelerate.backend import Compiler
    from hotloop.accelerate.measure import compare_steps
    from hotloop.accelerate.summary import row

    say("compiling the model, checking it and timing its step")
    torch.manual_seed(0)
    compiler = Compiler(options.budget)
    backends = {"hotloop": compiler} | ({"inductor": "inductor"} if options.inductor else {})
    try:
        rows, _ = compare_steps(source, *load_network(source), options.inference, backends, options.seconds)
    finally:
        forget_network()
    return {
        "measured": rows,
        "kernels": [row(part, entry.record) for part, entry in compiler.entries.values()],
    }
