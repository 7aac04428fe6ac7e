"""Which files of a folder are the host and Kineto traces of which rank, by their contents."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from hotloop.support.errors import HotloopError
from hotloop.support.files import read_bytes
from hotloop.trace.pytorch.jsonfile import ABSENT, MAX_BYTES, read_json
from hotloop.trace.pytorch.kineto import CATEGORIES, Distributed

_USUAL = re.compile(
    r"((?P<host>(chakra_)?host(_trace)?|(pytorch_)?et|execution_trace)|kineto(_trace)?|(chakra_)?device(_trace)?)"
    r"[._-]?(rank[._-]?)?(?P<rank>\d{1,5})\.json(\.gz)?",
    re.IGNORECASE,
)
_MARK = re.compile(rb'"traceEvents"|"ctrl_deps"')
_RANK = re.compile(r"rank[._-]?(\d{1,4})(?!\d)", re.IGNORECASE)


class Sources(NamedTuple):
    """One recording of one rank."""

    host: Path | None = None
    device: Path | None = None
    linked: Path | None = None


class _Event(Struct, gc=False):
    cat: str = ""
    pid: int | str = 0
    ts: float = 0.0


class _Linked(Struct):
    kineto: "_Contents"


class _Contents(Struct):
    traceEvents: list[_Event] | None = None
    distributedInfo: Distributed = msgspec.field(default_factory=Distributed)
    baseTimeNanoseconds: int = 0
    schema: str = ""
    nodes: Raw = ABSENT
    pid: Any = None
    start_ts: int = 0
    hotloop: _Linked | None = None


@dataclass(frozen=True)
class _File:
    path: Path
    kind: str
    rank: int | None
    process: Any
    began: float


def is_json_name(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".json")


def json_files(folder: Path) -> list[Path]:
    """Those that may be traces."""
    found = [
        path
        for path in sorted(folder.iterdir())
        if is_json_name(path) and path.is_file() and path.name[0] != "."
    ]
    if not found:
        inner = next((path.parent for path in sorted(folder.glob("*/*.json*"))), None)
        remedy = f"Name the folder of one run, such as {inner}" if inner else "Check the path"
        raise HotloopError(f"{folder}: holds no trace: no .json, .json.gz or PREFIX.RANK.et. {remedy}.")
    return found


def is_usual_name(path: Path) -> bool:
    return bool(_USUAL.fullmatch(path.name)) or ".pt.trace.json" in path.name


def rank_in_name(path: Path) -> int | None:
    number = (
        found["rank"] if (found := _USUAL.fullmatch(path.name)) else "".join(_RANK.findall(path.name)[:1])
    )
    return int(number) if 0 < len(number) < 5 else None


def find_ranks(folder: Path) -> dict[int, list[Sources]]:
    """Each rank's recordings in the order of time. A profiler with a schedule writes one for each cycle."""
    files: dict[str, list[_File]] = defaultdict(list)
    for file in filter(None, map(_examine, json_files(folder))):
        files[file.kind].append(file)
    if not files:
        raise HotloopError(f"{folder}: none of its JSON files is a host or Kineto trace. Check the path.")
    kind = next(kind for kind in ("device", "linked", "host") if kind in files)
    ranks = _by_rank(files[kind])
    hosts = _hosts_of(ranks, files["host"]) if kind == "device" and files["host"] else {}
    return {
        rank: [Sources(**{"host": hosts.get(file), kind: file.path}) for file in own]
        for rank, own in sorted(ranks.items())
    }


def _examine(path: Path) -> _File | None:
    """None for a file that is no trace, and does not look like a damaged one."""
    usual = _USUAL.fullmatch(path.name)
    try:
        contents = read_json(path, _Contents, "host or Kineto trace")
    except HotloopError:
        if is_usual_name(path) or _MARK.search(read_bytes(path, MAX_BYTES)):
            raise
        return None
    kineto = contents.hotloop.kineto if contents.hotloop else contents
    rank = next((n for n in (kineto.distributedInfo.rank, rank_in_name(path)) if n is not None), None)
    events = [each for each in kineto.traceEvents or () if each.cat.lower() in CATEGORIES]
    if events:
        first = min(events, key=lambda each: (CATEGORIES[each.cat.lower()] != "ops", each.ts))
        began = first.ts + kineto.baseTimeNanoseconds / 1000
        return _File(path, "linked" if contents.hotloop else "device", rank, first.pid, began)
    if contents.nodes and contents.schema:
        return _File(path, "host", rank, contents.pid, contents.start_ts)
    return _File(path, "host" if usual["host"] else "device", rank, None, 0) if usual else None


def _by_rank(files: list[_File]) -> dict[int, list[_File]]:
    ranks: dict[int, list[_File]] = defaultdict(list)
    for file in sorted(files, key=lambda file: file.began):
        own = ranks[file.rank or 0]
        if own and (own[-1].process != file.process or own[-1].began == file.began):
            if None in (file.rank, own[-1].rank) and own[-1].began != file.began:
                raise HotloopError(
                    f"{file.path}: is from another process than {own[-1].path.name}, "
                    "and nothing says their ranks. Put them into the names, as in rank1.json, "
                    "or keep each run in a folder of its own."
                )
            raise HotloopError(
                f"{file.path}: is a second trace of rank {file.rank or 0}, beside {own[-1].path.name}, "
                "and no later cycle of its profiler. Keep each run in a folder of its own."
            )
        own.append(file)
    return ranks


def _hosts_of(ranks: dict[int, list[_File]], hosts: list[_File]) -> dict[_File, Path]:
    """A host trace does not say its rank. Its name tells, or else its process."""
    pairs, left = dict[_File, Path](), sorted(hosts, key=lambda file: file.began)
    for rank, own in ranks.items():
        named = rank_in_name(own[0].path)
        is_unique = sum(other[0].process == own[0].process for other in ranks.values()) == 1
        found = (
            [host for host in left if host.rank == (rank if named is None else named)]
            or [host for host in left if host.rank is None and is_unique and host.process == own[0].process]
            or left * (len(ranks) == 1)
        )
        if len(found) != len(own):
            cause = (
                "is missing"
                if len(found) < len(own)
                else f"may be {found[0].path.name} or {found[-1].path.name}"
            )
            raise HotloopError(
                f"{own[0].path}: the host trace of rank {rank} {cause}. Give each Kineto trace one, "
                f"named like host.{rank}.json, or give none."
            )
        pairs |= {file: host.path for file, host in zip(own, found, strict=True)}
        left = [host for host in left if host not in found]
    if lone := next((host for host in left if host.rank is not None), None):
        raise HotloopError(
            f"{lone.path}: the Kineto trace of rank {lone.rank} is missing. Add it, or remove this file."
        )
    return pairs
