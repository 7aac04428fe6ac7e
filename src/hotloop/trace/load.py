"""A run from whatever the user has: ETs, or PyTorch's own files, which are converted in memory."""

from bisect import bisect_right
from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from hotloop.support.errors import HotloopError
from hotloop.trace.convert.files import convert_cycles
from hotloop.trace.convert.rank import convert, uncollected
from hotloop.trace.convert.recordings import find_ranks, is_json_name, is_usual_name, json_files, rank_in_name
from hotloop.trace.et import memory
from hotloop.trace.et.context import contexts
from hotloop.trace.et.file import IsJson
from hotloop.trace.et.folder import holds_ets, read_traces, require_one_run
from hotloop.trace.et.graph import COMMUNICATION, Trace, world_size
from hotloop.trace.et.steps import recorded_steps, step_number
from hotloop.trace.pytorch.kineto import IsHostTrace, read_kineto
from hotloop.trace.pytorch.link import NO_HOST, link
from hotloop.trace.pytorch.linked import read_linked
from hotloop.trace.validate import validate


def load_run(path: Path) -> list[Trace]:
    """In the order of their ranks. Times that are converted here keep their fractions of a microsecond."""
    with uncollected():
        with suppress(IsJson) if path.is_file() else nullcontext():
            if not is_recording(path):
                return read_traces(path)
        if path.is_dir() and len(json_files(path)) > 1:
            traces = [convert_cycles(own, rank, rounded=False)[1] for rank, own in find_ranks(path).items()]
            require_one_run(traces)
            return traces
        return [_one(json_files(path)[0] if path.is_dir() else path)]


def is_recording(path: Path) -> bool:
    return not holds_ets(path) if path.is_dir() else is_json_name(path)


def _one(path: Path) -> Trace:
    try:
        linked = link(None, read_kineto(path))
    except IsHostTrace:
        linked = read_linked(path)
    said = linked.kineto.file.distributedInfo.rank if linked.kineto else None
    return convert(linked, rank_in_name(path) if said is None else said, rounded=False)


def doubts(path: Path, traces: list[Trace]) -> list[str]:
    """Faults that make figures wrong. The converter's graph of one rank has none."""
    problems = validate(traces) if len(traces) > 1 or not is_recording(path) else []
    found = [f"The figures may be wrong. {problem}" for problem in problems if problem.fatal]
    if path.is_dir() and holds_ets(path) and any(map(is_usual_name, path.iterdir())):
        found.append(f"{path} holds PyTorch's traces too. These figures are from its ETs.")
    return found


def caveats(traces: list[Trace]) -> list[str]:
    """What a reader of the run's figures has to know. None of them needs a host trace."""
    notes = [note for trace in traces for note in trace.notes if note != NO_HOST]
    if len(traces) < world_size(traces) and any(n.type in COMMUNICATION for t in traces for n in t.nodes):
        count = f"{len(traces)} of {world_size(traces)} ranks are here"
        notes.append(f"{count}, so waiting for the others counts as transfer time.")
    return list(dict.fromkeys(notes))


def only_steps(traces: list[Trace], steps: Collection[int]) -> list[Trace]:
    """What these steps ran and launched. Each begins when the one before it has ended."""
    if not steps:
        return traces
    return [_only_steps(trace, set(steps)) for trace in traces]


def _only_steps(trace: Trace, steps: set[int]) -> Trace:
    known = [step_number(node) for node in recorded_steps(trace.nodes)]
    if missing := steps.difference(known):
        remedy = f"Choose from: {', '.join(map(str, known))}" if known else "It marks none"
        raise HotloopError(f"{trace.origin}: has no step {min(missing)}. {remedy}.")
    own = contexts(trace)
    kept = {each.node.id for each in own if each.step in steps}
    starts = {each.step: each.node.start for each in reversed(own) if step_number(each.node) is not None}
    skipped, shifts = 0.0, {}
    for step, following in zip(known, [*known[1:], None], strict=True):
        shifts[step] = skipped
        if step not in steps and following is not None and steps.intersection(shifts):
            skipped += starts[following] - starts[step]
    nodes, latest = [], dict[str, int]()
    for each in (each for each in own if each.node.id in kept):
        node, deps = each.node, [dep for dep in each.node.data_deps if dep in kept]
        if len(deps) < len(node.data_deps) and latest.get(node.lane, -1) not in (-1, *deps):
            deps.append(latest[node.lane])
        parents = [dep for dep in node.ctrl_deps if dep in kept]
        nodes.append(replace(node, data_deps=deps, ctrl_deps=parents, start=node.start - shifts[each.step]))
        latest[node.lane] = node.id
    timed = [(starts[step], step) for step in known]
    samples = [
        each._replace(micros=round(each.micros - shifts[step]))
        for each in memory.samples(trace)
        if (index := bisect_right(timed, each.micros, key=itemgetter(0)))
        and (step := timed[index - 1][1]) in steps
    ]
    metadata = {name: value for name, value in trace.metadata.items() if not name.startswith("memory_")}
    return replace(trace, nodes=nodes, metadata=metadata | memory.stored(samples) | {"steps": len(steps)})
