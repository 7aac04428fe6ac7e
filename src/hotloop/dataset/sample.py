"""The first stage: from program files to schedules and their generated code."""

import importlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hotloop.dataset.origin import digest, open_program
from hotloop.dataset.retry import run_with_retry
from hotloop.dataset.table import SAMPLES, Row, dump_source, write_rows
from hotloop.measure.source import dace_source, generate_source, own_source
from hotloop.runtime.compiler import vector_bytes
from hotloop.schedule.plan import Planner
from hotloop.schedule.sampling import USUAL_THREADS, draws, planner_for
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate, Space
from hotloop.support.errors import HotloopError, MachineError, refuse_machine_error
from hotloop.support.isolation import Outcome
from hotloop.support.results import Status, brief
from hotloop.tree.nodes import Assign, Call
from hotloop.tree.pruning import prune
from hotloop.tree.walk import walk

SUFFIXES = (".mlir", ".sdfg", ".sdfgz")

_STATEMENTS, _GROWTH = 50, 8
"""A schedule may have so many statements, or so many times its program's. More take too long to build."""

Search = Callable[[Planner, int, int], list[Candidate]]
"""Gives a number of the schedules that a search visits, from a seed."""


@dataclass(frozen=True)
class _Order:
    schedules: int
    visits: int
    search: Search | None
    seed: int
    symbols: Mapping[str, int]
    threads: int


def find_programs(folder: Path) -> list[Path]:
    """The program files in a folder and below it, sorted. Hidden ones, such as .dacecache's, are left out."""
    if not folder.is_dir():
        raise HotloopError(f"{folder}: no such folder. Name one that holds .mlir, .sdfg or .sdfgz files.")
    found = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") or part == "_dacegraphs" for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise HotloopError(f"{folder}: holds no .mlir, .sdfg or .sdfgz file. Name a folder that does.")
    return sorted(found)


def sample_programs(
    programs: Sequence[Path],
    output: Path,
    *,
    schedules: int,
    seed: int,
    symbols: Mapping[str, int] | None = None,
    jobs: int = 1,
    timeout: float = 120.0,
    search: Search | None = None,
    searched: float = 0.5,
    threads: int = USUAL_THREADS,
) -> bool:
    """Gives each program a row for the empty schedule, and up to `schedules` more with distinct code.

    They are planned for `threads`, and depend on `seed` and on the program's text, not on its name or shard.
    `timeout` is per program.
    With a `search`, the share `searched` of them are its own, and the others random.
    True if any program timed out.
    """
    paths = list(dict.fromkeys(map(Path, programs)))
    importlib.import_module("dace.codegen.codegen")  # Once here, instead of once in every fork.
    visits = round(schedules * searched) if search else 0
    work = partial(_sample, _Order(schedules, visits, search, seed, dict(symbols or {}), threads))
    outcomes = run_with_retry(work, paths, max(jobs, 1), timeout)
    write_rows((row for item in zip(paths, outcomes, strict=True) for row in _rows(*item)), SAMPLES, output)
    return any(outcome.timed_out for outcome in outcomes)


def _rows(path: Path, outcome: Outcome) -> list[Row]:
    """Work is announced by the row that stands if it never ends. Any later row replaces an announcement."""
    rows = [row for row in outcome.values if not row.get("pending")]
    for row in rows:
        if "fault" in row:
            raise row["fault"]
    last = outcome.values[-1] if outcome.values else _pending(_unloaded(path), "load_error", "loading")
    if outcome.interruption and last.get("pending"):
        rows.append(last | {"reason": f"{last['reason']} did not end: {outcome.interruption}"})
    return rows


def _unloaded(path: Path) -> Row:
    row = {
        "program": path.stem,
        "program_id": digest(str(path)),
        "path": str(path),
        "symbols": json.dumps({}),
    }
    return row | {"schedule": str(Schedule()), "baseline": True, "sampler": "none"}


def _failed(row: Row, status: Status, reason: str | Exception) -> Row:
    if isinstance(reason, Exception):
        try:
            refuse_machine_error(reason, f"Sampling {row['path']}")
        except MachineError as error:
            return {"fault": error}
    text = str(reason) if isinstance(reason, str | HotloopError) else brief(reason)
    return row | {"status": status, "reason": text}


def _pending(row: Row, status: Status, activity: str) -> Row:
    return _failed(row, status, activity) | {"pending": True}


def _sample(order: _Order, path: Path) -> Iterator[Row]:
    row = _unloaded(path)
    status: Status = "load_error"
    try:
        program, program_id, taken = open_program(path, order.symbols)
        row |= {"program_id": program_id, "symbols": taken}
        yield _pending(row, status := "codegen_error", "generating code")
        reference = dump_source(generate_source(program.sdfg))
        yield _pending(row, status := "schedule_error", "lifting the program")
        space = Space(program)
        seen: set[str] = set()
        yield from _generate(row | {"reference": reference}, space.root, seen)
        row |= {"schedule": None, "baseline": False}
        yield _pending(row, status, "sampling")
        planner = planner_for(space, order.threads, vector_bytes())
        seed = int(digest(f"{order.seed} {program_id}")[:8], 16)
        largest = max(_STATEMENTS, _GROWTH * _statements(planner.start))
        visits = order.search(planner, order.visits, seed) if order.search else ()
        for candidate in (each for each in visits if _statements(each) <= largest):
            yield from _generate(row | {"sampler": "search"}, candidate, seen)
        yield _pending(row, status, "sampling")
        # A small program has few schedules worth a search, and random ones make up for them.
        wanted = order.schedules + 1
        for candidate in draws(space, wanted - len(seen), seed, planner):
            if _statements(candidate) <= largest:
                yield from _generate(row | {"sampler": "random"}, candidate, seen)
            if len(seen) == wanted:
                break
    except Exception as error:  # One program must never stop its shard.
        yield _failed(row, status, error)


def _statements(candidate: Candidate) -> int:
    tree = candidate.tree
    return sum(isinstance(node, Assign | Call) for node, _ in walk(prune(tree.body, dict(tree.specialized))))


def _generate(row: Row, candidate: Candidate, seen: set[str]) -> Iterator[Row]:
    row = row | {"schedule": str(candidate.schedule)}
    yield _pending(row, "codegen_error", "generating code")
    try:
        source = own_source(candidate.tree) or dace_source(candidate)
    except Exception as error:
        yield _failed(row, "codegen_error", error)
        return
    if source.key not in seen:
        seen.add(source.key)
        yield row | {
            "code": source.key,
            "generator": source.generator,
            "status": "ok",
            "reason": "",
            "source": dump_source(source),
        }
