"""The ranks of one run: files named PREFIX.RANK.et."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from hotloop.support.errors import HotloopError
from hotloop.support.files import staged
from hotloop.trace.et.file import read_trace, write_trace
from hotloop.trace.et.graph import Trace

PREFIX = "trace"
_RANKED = re.compile(r"(?!\.)(.*)\.(\d+)\.et(?:\.gz)?", re.DOTALL | re.IGNORECASE)


def read_traces(path: Path) -> list[Trace]:
    """Of one file, of the ranks in a folder, or of those with the prefix `path`."""
    if path.is_file():
        return [read_trace(path, _rank_if_plausible(path))]
    folder, prefix = (path, None) if path.is_dir() else (path.parent, path.name)
    runs = _runs(folder)
    if prefix is not None and prefix not in runs:
        raise HotloopError(f"{path}: no such file. Check the path.")
    if not runs:
        raise HotloopError(f"{path}: holds no file named PREFIX.RANK.et. Run `hotloop trace convert` first.")
    if prefix is None and len(runs) > 1:
        raise HotloopError(
            f"{path}: holds several runs ({', '.join(sorted(runs))}). Name one, as in {path / min(runs)}."
        )
    files = runs[min(runs) if prefix is None else prefix]
    traces = [read_trace(file, rank) for rank, file in sorted(files.items())]
    require_one_run(traces)
    return traces


def holds_ets(folder: Path) -> bool:
    return bool(_runs(folder))


class _Member(Protocol):
    @property
    def rank(self) -> int: ...
    @property
    def world_size(self) -> int: ...
    @property
    def origin(self) -> str: ...


def require_one_run(ranks: Sequence[_Member]) -> None:
    """Any of its ranks may be missing."""
    largest = max(ranks, key=lambda each: max(each.world_size, each.rank + 1))
    size = max(largest.world_size, largest.rank + 1)
    if other := next((each for each in ranks if each.world_size not in (0, size)), None):
        raise HotloopError(
            f"{other.origin}: is from a run of {other.world_size} ranks, and {Path(largest.origin).name} "
            f"from one of at least {size}. Keep each run in a folder of its own."
        )


def _rank_if_plausible(path: Path) -> int | None:
    found = _RANKED.fullmatch(path.name)
    return int(found[2]) if found and len(found[2]) < 5 else None


def _runs(folder: Path) -> dict[str, dict[int, Path]]:
    runs: dict[str, dict[int, Path]] = {}
    for file in sorted(folder.glob("*")):
        if found := _RANKED.fullmatch(file.name):
            runs.setdefault(found[1], {}).setdefault(int(found[2]), file)
    return runs


@contextmanager
def staged_run(folder: Path, ranks: Container[int], prefix: str = PREFIX) -> Iterator[Path]:
    """As `staged`, unless the new ranks would mix with those of an earlier run."""
    if extra := [file for rank, file in _runs(folder).get(prefix, {}).items() if rank not in ranks]:
        raise HotloopError(
            f"{extra[0]}: is left from a run with more ranks, or other ones. Remove it, "
            "or name another folder."
        )
    with staged(folder) as scratch:
        yield scratch


def write_traces(traces: Iterable[Trace], ranks: Container[int], folder: Path, prefix: str = PREFIX) -> None:
    with staged_run(folder, ranks, prefix) as scratch:
        for trace in traces:
            write_trace(trace, scratch / f"{prefix}.{trace.rank}.et")
