"""The ranks of one run: files named PREFIX.RANK.et."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hotloop.support.errors import HotloopError
from hotloop.support.files import staged
from hotloop.trace.et.file import read_trace, write_trace
from hotloop.trace.et.graph import Trace

PREFIX = "trace"
_RANKED = re.compile(r"(?!\.)(.*)\.(\d+)\.et(?:\.gz)?", re.DOTALL | re.IGNORECASE)


def read_traces(path: Path) -> list[Trace]:
    """Of one file, of all ranks in a folder, or of those with the prefix `path`."""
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
    require_ranks(path, files, max(files) + 1, "ET")
    traces = [read_trace(file, rank) for rank, file in sorted(files.items())]
    require_ranks(path, files, max(trace.world_size for trace in traces), "ET")
    if other := [trace for trace in traces if trace.world_size not in (0, len(traces))]:
        raise HotloopError(
            f"{other[0].origin}: is from a run of {other[0].world_size} ranks, and lies among {len(traces)} "
            "files. Keep each run in a folder of its own."
        )
    return traces


def _rank_if_plausible(path: Path) -> int | None:
    found = _RANKED.fullmatch(path.name)
    return int(found[2]) if found and len(found[2]) < 5 else None


def _runs(folder: Path) -> dict[str, dict[int, Path]]:
    runs: dict[str, dict[int, Path]] = {}
    for file in sorted(folder.glob("*")):
        if found := _RANKED.fullmatch(file.name):
            runs.setdefault(found[1], {}).setdefault(int(found[2]), file)
    return runs


def require_ranks(folder: Path, ranks: Iterable[int], count: int, what: str) -> None:
    present = set(ranks)
    if (missing := next((rank for rank in range(count) if rank not in present), None)) is not None:
        raise HotloopError(
            f"{folder}: the {what} of rank {missing} is missing (the run has at least {count} ranks). "
            "Add it, or name the files of one rank."
        )


@contextmanager
def staged_run(folder: Path, ranks: int, prefix: str = PREFIX) -> Iterator[Path]:
    """As `staged`, unless the new ranks would mix with those of an earlier, larger run."""
    if extra := [file for rank, file in _runs(folder).get(prefix, {}).items() if rank >= ranks]:
        raise HotloopError(
            f"{extra[0]}: is left from a run with more ranks. Remove it, or name another folder."
        )
    with staged(folder) as scratch:
        yield scratch


def write_traces(traces: Iterable[Trace], ranks: int, folder: Path, prefix: str = PREFIX) -> None:
    with staged_run(folder, ranks, prefix) as scratch:
        for trace in traces:
            write_trace(trace, scratch / f"{prefix}.{trace.rank}.et")
