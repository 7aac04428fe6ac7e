"""Converting files: those of one rank, or a folder of ranks in parallel."""

import re
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from hotloop.measure.machine import available_cpus
from hotloop.support.errors import HotloopError
from hotloop.trace.convert.rank import convert, describe, uncollected
from hotloop.trace.et.file import write_trace
from hotloop.trace.et.folder import PREFIX, require_ranks, staged_run
from hotloop.trace.pytorch.link import link_files
from hotloop.trace.pytorch.linked import read_linked, write_linked

_NAME = re.compile(r"(?P<kind>[a-z_]+?)[._-]?(?:rank[._-]?)?(?P<rank>\d{1,5})\.json(?:\.gz)?", re.IGNORECASE)
_KINDS = {
    "host": ("host", "host_trace", "et", "pytorch_et", "chakra_host_trace", "execution_trace"),
    "device": ("kineto", "kineto_trace", "device", "device_trace", "chakra_device_trace"),
}


class Sources(NamedTuple):
    host: Path | None = None
    device: Path | None = None
    linked: Path | None = None


class Converted(NamedTuple):
    summary: str
    notes: list[str]
    world_size: int


def link_rank(host: Path, device: Path, output: Path, rank: int | None = None) -> Converted:
    _require_apart(output, Sources(host, device))
    with uncollected():
        linked = link_files(host, device)
        assert linked.kineto
        if (info := linked.kineto.file.distributedInfo).rank is None:
            info.rank = rank
        write_linked(linked, output)
    return Converted(linked.summary, linked.notes, info.world_size)


def _require_apart(output: Path, sources: Sources) -> None:
    if any(each and each.resolve() == output.resolve() for each in sources):
        raise HotloopError(f"{output}: is an input and the output. Name another output.")


def convert_rank(sources: Sources, output: Path, rank: int | None = None) -> Converted:
    _require_apart(output, sources)
    if output.exists() and output.name.lower().removesuffix(".gz").endswith(".json"):
        raise HotloopError(f"{output}: exists, and an ET is no JSON. Name an output that ends in .et.")
    with uncollected():
        linked = read_linked(sources.linked) if sources.linked else link_files(sources.host, sources.device)
        own = linked.kineto.file.distributedInfo.rank if linked.kineto else None
        if linked.kineto and None not in (own, rank) and own != rank:
            raise HotloopError(
                f"{linked.kineto.origin}: is the trace of rank {own}, not {rank}. Check its name."
            )
        if rank is None and own is None:
            found = _NAME.fullmatch(Path(linked.origin).name)
            rank = int(found["rank"]) if found and _kind(found) and len(found["rank"]) < 5 else None
        trace = convert(linked, rank)
        write_trace(trace, output)
        return Converted(f"{linked.summary} {describe(trace)}", trace.notes, trace.world_size)


def _kind(found: re.Match[str]) -> str | None:
    return next((kind for kind, names in _KINDS.items() if found["kind"].lower() in names), None)


def find_ranks(folder: Path) -> list[Sources]:
    files: dict[str, dict[int, Path]] = {kind: {} for kind in _KINDS}
    for file in sorted(folder.iterdir()):
        if not ((found := _NAME.fullmatch(file.name)) and (kind := _kind(found))):
            continue
        if (first := files[kind].setdefault(int(found["rank"]), file)) != file:
            raise HotloopError(f"{file}: is a second {kind} trace, beside {first.name}. Remove one.")
    if not (ranks := {*files["host"], *files["device"]}):
        raise HotloopError(
            f"{folder}: holds no file named like host.0.json or kineto.0.json. Rename "
            "them, or use --host and --device."
        )
    for kind, own in files.items():
        if own:
            require_ranks(folder, own, max(ranks) + 1, f"{kind} trace")
    return [Sources(files["host"].get(rank), files["device"].get(rank)) for rank in sorted(ranks)]


def convert_folder(folder: Path, output: Path, jobs: int | None = None) -> list[Converted]:
    """Writes trace.RANK.et for each rank, or nothing."""
    ranks = find_ranks(folder)
    workers = min(jobs or available_cpus(), len(ranks))
    with staged_run(output, len(ranks)) as scratch:
        pool = ProcessPoolExecutor(workers, get_context("fork"))
        try:
            outputs = [scratch / f"{PREFIX}.{rank}.et" for rank in range(len(ranks))]
            results = list(pool.map(convert_rank, ranks, outputs, range(len(ranks))))
        except BrokenProcessPool:
            raise HotloopError(f"{folder}: a worker was killed, likely for memory. Try --jobs 1.") from None
        finally:
            pool.shutdown(cancel_futures=True)
        require_ranks(folder, range(len(ranks)), max(each.world_size for each in results), "trace")
    return results
