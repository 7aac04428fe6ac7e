"""Converting files: those of one rank, or a folder of ranks in parallel."""

from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from hotloop.measure.machine import available_cpus
from hotloop.support.errors import HotloopError
from hotloop.trace.convert.cycles import joined
from hotloop.trace.convert.rank import convert, describe, uncollected
from hotloop.trace.convert.recordings import Sources, find_ranks, is_json_name, rank_in_name
from hotloop.trace.et.file import write_trace
from hotloop.trace.et.folder import PREFIX, require_one_run, staged_run
from hotloop.trace.et.graph import Trace
from hotloop.trace.pytorch.link import link_files
from hotloop.trace.pytorch.linked import read_linked, write_linked


class Converted(NamedTuple):
    summary: str
    notes: list[str]
    world_size: int
    rank: int
    origin: str


def link_rank(host: Path, device: Path, output: Path, rank: int | None = None) -> Converted:
    _require_apart(output, Sources(host, device))
    with uncollected():
        linked = link_files(host, device)
        assert linked.kineto
        if (info := linked.kineto.file.distributedInfo).rank is None:
            info.rank = rank
        write_linked(linked, output)
    return Converted(linked.summary, linked.notes, info.world_size, info.rank or 0, linked.origin)


def _require_apart(output: Path, sources: Sources) -> None:
    if any(each and each.resolve() == output.resolve() for each in sources):
        raise HotloopError(f"{output}: is an input and the output. Name another output.")


def convert_cycles(cycles: list[Sources], rank: int | None, rounded: bool = True) -> tuple[str, Trace]:
    """How the files were linked, and their trace. What they say of their rank counts for more than `rank`."""
    summaries, traces = [], []
    for sources in cycles:
        linked = read_linked(sources.linked) if sources.linked else link_files(sources.host, sources.device)
        said = linked.kineto.file.distributedInfo.rank if linked.kineto else None
        own = next((each for each in (said, rank) if each is not None), rank_in_name(Path(linked.origin)))
        summaries.append(linked.summary)
        traces.append(convert(linked, own, rounded))
    return " ".join(dict.fromkeys(summaries)), joined(traces)


def convert_rank(cycles: list[Sources], output: Path, rank: int | None = None) -> Converted:
    for sources in cycles:
        _require_apart(output, sources)
    if output.exists() and is_json_name(output):
        raise HotloopError(f"{output}: exists, and an ET is no JSON. Name an output that ends in .et.")
    with uncollected():
        summary, trace = convert_cycles(cycles, rank)
        write_trace(trace, output)
        return Converted(
            f"{summary} {describe(trace)}", trace.notes, trace.world_size, trace.rank, trace.origin
        )


def convert_folder(folder: Path, output: Path, jobs: int | None = None) -> list[Converted]:
    """Writes trace.RANK.et for each rank that it holds, or nothing."""
    with uncollected():
        ranks = find_ranks(folder)
    workers = min(jobs or available_cpus(), len(ranks))
    with staged_run(output, ranks) as scratch:
        pool = ProcessPoolExecutor(workers, get_context("fork"))
        try:
            outputs = [scratch / f"{PREFIX}.{rank}.et" for rank in ranks]
            results = list(pool.map(convert_rank, ranks.values(), outputs, ranks))
        except BrokenProcessPool:
            raise HotloopError(f"{folder}: a worker was killed, likely for memory. Try --jobs 1.") from None
        finally:
            pool.shutdown(cancel_futures=True)
        require_one_run(results)
    return results
