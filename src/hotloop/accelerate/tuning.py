"""Gives each part a kernel, and spends a budget on better ones."""

import contextlib
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from filelock import FileLock, Timeout
from msgspec.structs import replace
from torch.utils._python_dispatch import _disable_current_modes

from hotloop.accelerate import identity
from hotloop.accelerate.builder import Built, Task, build_kernels
from hotloop.accelerate.contest import Contest
from hotloop.accelerate.part import Part
from hotloop.accelerate.store import LIBRARY, SLOWER, UNSUPPORTED, Entry, Record, keep, recall
from hotloop.importers.fx.sizes import Unsupported
from hotloop.measure.machine import available_cpus
from hotloop.support.cache import Cache
from hotloop.support.errors import HotloopError, refuse_machine_fault
from hotloop.support.worker import Lost, Worker

_PATIENCE_S = 600.0
"""After this, a process no longer waits for another's turn to end."""
_WORTH_A_TRY, _WORTH_A_TRY_S = 0.01, 5e-5
"""A search tries only what touches this share of all parts' time, and so many seconds."""
Build = Callable[[Sequence[Task]], list[Built | str]]


def tune_parts(counts: Mapping[Part, float], seconds: float, budget: float) -> dict[Part, Entry]:
    """An entry for each part, from the cache if it has one. `counts` say how often each runs.

    All get a first kernel, and then searches have `seconds` of the `budget`. Raises HotloopError where
    nothing can be built, as without a compiler.
    """
    entries = {part: recall(part) for part in counts}
    if not any(_is_open(entry, budget) for entry in entries.values()):
        return {part: entry for part, entry in entries.items() if entry}
    with _turn(), unwatched(), _builder() as build:
        done, contests = dict[Part, Entry](), list[Contest]()
        for part in counts:
            try:
                if (entry := recall(part)) and not _is_open(entry, budget):
                    done[part] = entry
                else:
                    contests.append(Contest(part, entry))
            except Unsupported as error:
                keep(part, done.setdefault(part, Entry(Record(UNSUPPORTED, str(error)))))
        for contest in (each for each in contests if each.entry.record.busy):
            contest.race()
        _first_kernels([each for each in contests if not each.has_kernel], build)
        records = {part: entry.record for part, entry in done.items()} | {
            c.part: c.entry.record for c in contests
        }
        total = sum(counts[part] * (record.kernel_s or 0) for part, record in records.items())
        least = max(_WORTH_A_TRY * total, _WORTH_A_TRY_S)
        searched = {
            each: counts[each.part] / least
            for each in contests
            if each.has_kernel and each.entry.record.budget < budget
        }
        _search(searched, build, time.monotonic() + seconds)
        _count_the_rest([each for each in contests if each.entry.record.status == SLOWER], build)
        for contest in contests:
            record = replace(contest.entry.record, budget=max(budget, contest.entry.record.budget))
            keep(contest.part, done.setdefault(contest.part, Entry(record, contest.entry.files)))
    return done


def _is_open(entry: Entry | None, budget: float) -> bool:
    if entry is None or LIBRARY not in entry.files:
        return entry is None
    return entry.record.busy or (entry.record.budget < budget and identity.compiler() is not None)


def _first_kernels(contests: list[Contest], build: Build) -> None:
    for contest, built in zip(contests, build([each.task() for each in contests]), strict=True):
        if isinstance(built, str):
            refuse_machine_fault(built, tempfile.gettempdir())
        contest.consider(built)
        if not (contest.part.rest and contest.entry.record.status == SLOWER):  # That verdict is not final.
            keep(contest.part, contest.entry)


def _count_the_rest(lost: list[Contest], build: Build) -> None:
    """A kernel that is slower than a library's layer alone may still beat that and a kernel for the rest."""
    rests: dict[Contest, Contest] = {}
    for contest in lost:
        with contextlib.suppress(Unsupported):
            if rest := contest.part.rest and contest.part.rest():
                rests[contest] = Contest(rest, recall(rest))
    _first_kernels([each for each in rests.values() if not each.has_kernel], build)
    for contest, rest_contest in rests.items():
        record = rest_contest.entry.record
        contest.rest_s = min(record.kernel_s or 0, record.eager_s or 0)
        contest.race()


def _search(weights: Mapping[Contest, float], build: Build, deadline: float) -> None:
    """Changes one choice at a time, where the most time is. Weighted seconds below 1 are not worth it."""

    def worth(contest: Contest) -> float:
        return weights[contest] * (contest.entry.record.kernel_s or 0)

    contests, round_s = [each for each in weights if worth(each) > 1], 0.0
    while time.monotonic() + round_s < deadline:
        begin = time.monotonic()
        # A kernel from the cache has to be planned again, to learn its choices.
        tasks = [(each, each.task()) for each in contests if not each.choices and not round_s]
        best = [(max(each.moves(), key=lambda move: move[0], default=(0, None)), each) for each in contests]
        ranked = sorted(
            ((worth(each) * share, move, each) for (share, move), each in best), key=lambda x: -x[0]
        )
        if not (
            tasks := tasks
            or [(each, each.task(move)) for gain, move, each in ranked[: 2 * available_cpus()] if gain > 1]
        ):
            return
        for (contest, _), built in zip(tasks, build([task for _, task in tasks]), strict=True):
            contest.consider(built)
        round_s = time.monotonic() - begin


@contextlib.contextmanager
def _builder() -> Iterator[Build]:
    """Its process starts when there is something to build."""
    with contextlib.ExitStack() as stack:
        workers: list[Worker] = []

        def build(tasks: Sequence[Task]) -> list[Built | str]:
            if not tasks:
                return []
            if not workers:
                variables = {**os.environ, "OMP_NUM_THREADS": "1"}
                workers.append(stack.enter_context(Worker.spawn(build_kernels, variables)))
            if isinstance(answer := workers[0].call(tasks), Lost):
                raise HotloopError(
                    f"The process that builds kernels ended with status {answer.code}: {answer.last_line}"
                )
            if isinstance(answer, HotloopError):
                raise answer
            return answer

        yield build


@contextlib.contextmanager
def _turn() -> Iterator[None]:
    """Two processes that tune at once would spoil each other's times, and build the same kernels."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError, Timeout):  # Not every file system has locks.
            stack.enter_context(FileLock(Cache("locks").folder / f"{socket.gethostname()}.lock", _PATIENCE_S))
        yield


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """PyTorch watches a graph's first call from Python, which would add 50 µs to each operator in a race."""
    with (
        _disable_current_modes(),
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        yield
