"""Within one budget: lowering parts, having them built, and keeping the kernels that are right and faster."""

import contextlib
import os
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch
from filelock import FileLock, Timeout
from msgspec.structs import replace
from torch.utils._python_dispatch import _disable_current_modes

from hotloop.accelerate.builder import Order, Report, Task, build_kernels
from hotloop.accelerate.judge import Judge
from hotloop.accelerate.kernel import Kernel
from hotloop.accelerate.part import Part
from hotloop.accelerate.store import (
    FAILED,
    FASTER,
    LIBRARY,
    NO_TIME,
    UNSUPPORTED,
    Entry,
    Record,
    keep,
    recall,
)
from hotloop.accelerate.trials import made_up
from hotloop.importers.fx.function import Lowered, lower
from hotloop.importers.fx.index import Unsupported
from hotloop.importers.fx.spec import Spec
from hotloop.measure import schedstat
from hotloop.measure.statistics import paired_speedup
from hotloop.support.cache import Cache
from hotloop.support.errors import HotloopError, refuse_machine_fault
from hotloop.support.results import brief
from hotloop.support.worker import Lost, Worker, wait

_MARGIN = 1.03
"""The whole interval of a kernel's speedup has to lie above this."""
_RACES = 3
"""A race that noise leaves open goes on."""
_JUDGE_S, _JUDGED_BYTES_PER_S = 0.4, 8e6
"""About what checking and racing a kernel takes."""


@dataclass(frozen=True)
class _Prepared:
    part: Part
    outputs: list[Spec]
    lowered: Lowered


def tune_parts(
    weights: Mapping[Part, float], seconds: float, budget: float, searching: float = 1.0
) -> dict[Part, Entry]:
    """An entry for each part, from the cache if it has one. `weights` say what each could save.

    `seconds` is what is left of `budget`, and searches end after the share `searching` of that. Raises
    HotloopError where nothing can be built, as without a compiler.
    """
    begin = time.monotonic()
    entries = {part: entry for part in weights if (entry := recall(part, budget))}
    if len(entries) == len(weights) and not any(entry.record.busy for entry in entries.values()):
        return entries
    late = Entry(Record(NO_TIME, f"the budget of {budget:g} s was used up; give a larger one", budget))
    with contextlib.suppress(Timeout), _turn(seconds), _plain():
        entries |= {
            part: entry for part in weights if part not in entries and (entry := recall(part, budget))
        }
        ranked = {
            part: weights[part]
            for part in sorted(weights, key=lambda each: -weights[each])
            if part not in entries
        }
        waited = time.monotonic() - begin > 1
        for part, entry in entries.items():
            if entry.record.busy and time.monotonic() < begin + seconds / 2:
                entries[part] = _raced(Judge(part, entry.record.written), Kernel(part, entry), entry)
                keep(part, entries[part])
        for part, entry in _tune(ranked, begin + seconds, begin + seconds * searching, late):
            entries[part] = entry
            if entry is not late or not waited:
                keep(part, entry)
    return {part: entries.get(part, late) for part in weights}


@contextlib.contextmanager
def _turn(seconds: float) -> Iterator[None]:
    """Two processes that tune at once would spoil each other's times, and build the same kernels."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(
                FileLock(Cache("locks").folder / f"{socket.gethostname()}.lock", max(seconds, 0))
            )
        except Timeout:
            raise
        except (OSError, NotImplementedError):
            pass  # Not every file system has locks.
        yield


@contextlib.contextmanager
def _plain() -> Iterator[None]:
    """PyTorch watches a graph's first call from Python, which would add 50 µs to each operator in a race."""
    with (
        _disable_current_modes(),
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        yield


def _tune(
    weights: dict[Part, float], deadline: float, search_deadline: float, late: Entry
) -> Iterator[tuple[Part, Entry]]:
    """Yields `late` for a part that got no time, unless other work on the machine took that time."""
    prepared, untried, seconds = [], [], deadline - time.monotonic()
    for part in weights:
        try:
            if time.monotonic() < deadline - 0.75 * seconds:
                prepared.append(_prepare(part))
            else:
                untried.append(part)
        except Unsupported as error:
            yield part, Entry(Record(UNSUPPORTED, str(error)))
    if not prepared:
        yield from ((part, late) for part in untried)
        return
    judging = min(
        sum(_JUDGE_S + each.part.input_bytes / _JUDGED_BYTES_PER_S for each in prepared), 0.4 * seconds
    )
    tasks = [
        Task(each.lowered.mlir, [(spec.span, spec.dtype) for spec in each.part.specs], weights[each.part])
        for each in prepared
    ]
    end = deadline - judging
    order = Order(tasks, torch.get_num_threads(), end, min(search_deadline, end - 0.1 * seconds))
    built, fault, busy = _build(order)
    for number, each in enumerate(prepared):
        if (reports := [report for n, report in built if n == number]) and time.monotonic() < deadline:
            yield each.part, _judge(each, reports)
        elif fault:
            yield each.part, Entry(Record(FAILED, fault))
        else:
            untried.append(each.part)
    yield from ((part, late) for part in untried if not busy and not fault)


def _prepare(part: Part) -> _Prepared:
    inputs = made_up(part, 0)
    try:
        results = part.module.forward(*inputs)
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        raise Unsupported(f"PyTorch fails on made-up inputs: {brief(error)}") from None
    if not all(isinstance(each, torch.Tensor) for each in results):
        raise Unsupported("a result is no tensor")
    tensors = [each for each in (*inputs, *results) if isinstance(each, torch.Tensor) and each.numel()]
    if len({each.untyped_storage().data_ptr() for each in tensors}) < len(tensors):
        raise Unsupported("a result shares its memory")
    outputs = [Spec.of(each) for each in results]
    return _Prepared(part, outputs, lower(part.module.forward, part.inputs, outputs))


def _build(order: Order) -> tuple[list[Report], str, bool]:
    """What was built, the error that stopped it halfway, and whether it ran out of time on a busy machine."""
    with Worker.spawn(build_kernels) as worker:
        worker.send(order)
        ended = wait([worker], order.deadline - time.monotonic())
        busy = not ended and schedstat.waiting_since((0, 0), worker.pid) > schedstat.BUSY
        answer = worker.receive(0)
    reports = [each for each in worker.yielded if not isinstance(each, str)]
    error = "".join(each for each in worker.yielded if isinstance(each, str))
    if isinstance(answer, Lost) and not answer.timed_out and not error:
        error = f"The process that builds kernels ended with status {answer.code}: {answer.last_line}"
    if error and not reports:
        raise HotloopError(error)
    return reports, error, busy


def _entry(prepared: _Prepared, report: dict) -> Entry:
    inputs, outputs = prepared.part.inputs, prepared.outputs
    tensors = [n for n, each in enumerate(inputs) if isinstance(each, Spec)]
    results = [len(inputs) + n for n, each in enumerate(outputs) if each.elements]
    places = {f"arg{k}": n for k, n in enumerate(tensors)} | {
        f"__return_{k}": n for k, n in enumerate(results)
    }
    arguments = [places["__return_0" if name == "__return" else name] for name in report["arguments"]]
    record = Record(
        FASTER,
        arguments=arguments,
        outputs=outputs,
        written=prepared.lowered.written,
    )
    files = {
        name: text.encode() for name, text in {"part.mlir": prepared.lowered.mlir, **report["files"]}.items()
    }
    return Entry(record, files | {LIBRARY: Path(report["library"]).read_bytes()})


def _judge(prepared: _Prepared, reports: Sequence[dict]) -> Entry:
    part, source = prepared.part, {"part.mlir": prepared.lowered.mlir.encode()}
    entries = list(
        {each["library"]: _entry(prepared, each) for each in reports if "library" in each}.values()
    )
    if not entries:
        refuse_machine_fault(reports[0]["failure"], tempfile.gettempdir())
        return Entry(Record(FAILED, reports[0]["failure"]), source)
    judge, kernels = Judge(part, prepared.lowered.written), [Kernel(part, each) for each in entries]
    faults = judge.faults(kernels)
    if not (right := [n for n, fault in enumerate(faults) if not fault]):
        return Entry(Record("wrong", faults[0]), source)
    best = right[0]
    if len(right) > 1:
        best = min(zip(map(median, judge.race([kernels[n] for n in right])), right, strict=True))[1]
    return _raced(judge, kernels[best], entries[best])


def _raced(judge: Judge, kernel: Kernel, entry: Entry) -> Entry:
    eager, ours, before = list[float](), list[float](), schedstat.thread_times(os.getpid())
    for _ in range(_RACES):
        for times, more in zip((eager, ours), judge.race([judge.part.module.forward, kernel]), strict=True):
            times += more
        if not (gain := paired_speedup(eager, ours)).low <= _MARGIN < gain.ratio:
            break
    record = replace(
        entry.record,
        status=FASTER if gain.low > _MARGIN and median(ours) < median(eager) else "not faster",
        eager_s=median(eager),
        kernel_s=median(ours),
        speedup=tuple(gain),
        busy=schedstat.was_busy(before),
    )
    return Entry(record, entry.files)
