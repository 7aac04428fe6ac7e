"""What is wrong with a run's ETs, and what else would make ASTRA-sim abort or hang."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from hotloop.trace.et.graph import COMMUNICATION, UNKNOWN, WORLD, Node, Trace, Type, members, world_size
from hotloop.trace.et.matching import ends_of, meetings
from hotloop.trace.et.messages import FIELDS
from hotloop.trace.et.order import find_cycle
from hotloop.trace.simulate import schedule

SIMULATED = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "send", "recv")
_REQUIRED = {
    Type.COLLECTIVE: ("comm_type", "comm_size"),
    Type.SEND: ("comm_size", "comm_dst", "comm_tag"),
    Type.RECV: ("comm_size", "comm_src", "comm_tag"),
}
_TYPES = frozenset(Type) - {Type.INVALID}
_Fault = tuple[str, str]
"""Its cause, and where it is."""


@dataclass(frozen=True)
class Problem:
    origin: str
    cause: str
    example: str
    count: int
    fatal: bool
    """Otherwise the trace is sound, but ASTRA-sim cannot take it as it is."""

    def __str__(self) -> str:
        more = f", and {self.count - 1:,} more" if self.count > 1 else ""
        place = f" ({self.example}{more})" if self.example else ""
        return f"{self.origin}: {'error' if self.fatal else 'warning'}: {self.cause}{place}."


def validate(traces: list[Trace]) -> list[Problem]:
    groups, problems = members(traces), []
    # One file of a run that does not give its size may name any rank.
    known = any(trace.world_size for trace in traces) or len(traces) > 1
    for trace in traces:
        faults = [*_graph_faults(trace), *_transfer_faults(trace, groups if known else None)]
        problems += _gathered(trace.origin, faults, fatal=True)
        problems += _gathered(trace.origin, list(_obstacles(trace, groups)), fatal=False)
    origin = traces[0].origin
    if len(traces) < world_size(traces):
        cause = f"only {len(traces)} of {world_size(traces)} ranks are here, so transfers were not matched"
        return [*problems, Problem(origin, cause, "", 1, fatal=False)]
    if len(traces) == 1 and not known:
        return problems
    by_rank = {trace.rank: trace for trace in traces}
    mismatches = list(_mismatches(traces)) if not any(find_cycle(trace.nodes) for trace in traces) else []
    for rank in sorted({rank for rank, _ in mismatches}):
        problems += _gathered(
            by_rank[rank].origin, [fault for at, fault in mismatches if at == rank], fatal=True
        )
    if not any(problem.fatal for problem in problems) and (stuck := (done := schedule.run(traces)).stuck):
        waits = ", ".join(f"rank {place[0]} at {_place(done.nodes[place])}" for place in stuck[:4])
        problems.append(Problem(origin, "the ranks wait for each other", waits, 1, fatal=True))
    return problems


def _gathered(origin: str, faults: list[_Fault], fatal: bool) -> list[Problem]:
    counts, examples = Counter(cause for cause, _ in faults), dict(reversed(faults))
    return [Problem(origin, cause, examples[cause], count, fatal) for cause, count in counts.items()]


def _place(node: Node) -> str:
    return f"node {node.id} {node.name[:60]!r}"


def _is_of_unknown_kind(node: Node) -> bool:
    """hotloop's converter writes no `comm_type` where the recording does not say."""
    return (
        node.type == Type.COLLECTIVE
        and node.attrs.get("role") == "transfer"
        and "comm_type" not in node.attrs
    )


def _graph_faults(trace: Trace) -> Iterator[_Fault]:
    ids = Counter(node.id for node in trace.nodes)
    yield from (("an id is used twice", f"id {each}") for each, count in ids.items() if count > 1)
    for node in trace.nodes:
        for dep in sorted(node.deps):
            if dep not in ids:
                yield "a dependency is on an absent id", f"{_place(node)} on {dep}"
            elif dep == node.id:
                yield "a node depends on itself", _place(node)
        if node.type not in _TYPES:
            yield "a node has no valid type", _place(node)
        if node.type in (Type.LOAD, Type.STORE) and "tensor_size" not in node.attrs:
            yield "a memory node lacks tensor_size", _place(node)
    if cycle := find_cycle(trace.nodes):
        ring = " -> ".join(str(node.id) for node in cycle[:8]) + " -> ..." * (len(cycle) > 8)
        yield "the dependencies have a cycle", f"{ring} -> {cycle[0].id}"


def _transfer_faults(trace: Trace, groups: dict[str, list[int]] | None) -> Iterator[_Fault]:
    for node in (node for node in trace.nodes if node.type in COMMUNICATION):
        place = _place(node)
        yield from (
            (f"a transfer lacks {name}", place)
            for name in _REQUIRED[Type(node.type)]
            if name not in node.attrs and not (name == "comm_type" and _is_of_unknown_kind(node))
        )
        if node.on_host:
            yield "a transfer has is_cpu_op true, on which ASTRA-sim aborts", place
        if node.size < 0:
            yield "a transfer has a negative comm_size", place
        if node.type != Type.COLLECTIVE:
            ends = [each for each in ends_of(node, trace.rank) if each is not None]
            if groups and (
                len(set(ends)) < len(ends) or not all(0 <= each < len(groups[WORLD]) for each in ends)
            ):
                yield "a peer is no other rank of the run", place
        elif "comm_type" in node.attrs and node.transfer == UNKNOWN:
            yield "a comm_type is none of Chakra's", place
        elif not (node.group.isascii() and node.group.isdigit()):
            yield "a pg_name is no number, on which ASTRA-sim aborts", f"{place} has {node.group[:40]!r}"
        elif groups and trace.rank not in groups.get(node.group, [trace.rank]):
            yield "a collective is in a group that lacks this rank", place
    for name, ranks in trace.groups.items():
        if groups and (ranks != groups[name] or max(ranks, default=0) >= len(groups[WORLD])):
            yield "a group has other ranks elsewhere, or ranks outside the run", f"group {name[:40]!r}"


def _obstacles(trace: Trace, groups: dict[str, list[int]]) -> Iterator[_Fault]:
    mended = "`hotloop trace simulate` mends that in what it exports"
    for node in trace.nodes:
        if node.type == Type.METADATA:
            yield f"ASTRA-sim asserts or hangs on a METADATA node; {mended}", _place(node)
        elif _is_of_unknown_kind(node):
            yield f"ASTRA-sim aborts on a collective of unknown kind; {mended}", _place(node)
        elif node.type in COMMUNICATION and node.transfer not in (*SIMULATED, UNKNOWN):
            yield f"ASTRA-sim aborts on a {node.transfer}; {mended}", _place(node)
        elif node.type in COMMUNICATION and node.attrs.get("comm_size") == 0:
            yield f"ASTRA-sim cannot finish a transfer of 0 bytes; {mended}", _place(node)
        if node.type == Type.COLLECTIVE and node.group not in groups:
            yield (
                "the trace does not list a group's ranks, so ASTRA-sim needs a group file",
                f"group {node.group[:40]!r}",
            )
    for name, field in trace.misread.items():
        yield f"{name} is written as {field}, and Chakra's feeder reads only {FIELDS[name]}; {mended}", ""


def _sizes_differ(one: Node, other: Node) -> bool:
    """An all-to-all's shares may be uneven, and a recording may give the size on one rank only."""
    unknown = any(each.attrs.get("role") == "transfer" and not each.is_sized for each in (one, other))
    return one.size != other.size and one.transfer != "all_to_all" and not unknown


def _mismatches(traces: list[Trace]) -> Iterator[tuple[int, _Fault]]:
    groups = members(traces)
    for meeting in meetings(traces):
        (rank, first), *others = meeting.nodes.items()
        absent = [each for each in meeting.ranks if each not in meeting.nodes and 0 <= each < len(traces)]
        if absent and (first.type != Type.COLLECTIVE or first.group in groups):
            yield (
                rank,
                ("a transfer has no partner on another rank", f"{_place(first)}, not on rank {absent[0]}"),
            )
        for other, node in (each for each in others if UNKNOWN not in (each[1].transfer, first.transfer)):
            place = (
                f"{_place(node)}: {node.transfer} of {node.size} bytes; rank {rank}: "
                f"{first.transfer} of {first.size}"
            )
            if node.type == Type.COLLECTIVE and node.transfer != first.transfer:
                yield other, ("a collective is of another kind than on another rank", place)
            elif _sizes_differ(node, first):
                yield other, ("a transfer has another size than on another rank", place)
