"""A rank's trace as a sequence of events that a model can learn, and such a sequence as a trace again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hotloop.trace.analyse.uncounted import is_uncounted
from hotloop.trace.et.graph import COMMUNICATION, UNKNOWN, WORLD, Kind, Node, Trace, Type, members
from hotloop.trace.et.matching import meetings
from hotloop.trace.et.operators import operators
from hotloop.trace.et.order import in_order
from hotloop.trace.simulate.network import traffic

_HOST_GAP = "[outside operators]"


class Token(NamedTuple):
    """All about an event but its duration."""

    lane: int
    waits: tuple[int, ...]
    """The other lanes whose latest event it comes after."""
    name: str
    role: str
    on_host: bool = False
    flops: int = 0
    bytes: int = 0
    transfer: str = ""
    ranks: int = 0
    """Of a collective's group, or how far ahead the receiver of a send is."""
    whole_world: bool = True


def events(traces: list[Trace]) -> list[list[tuple[Token, float]]]:
    """For each rank. An operator's host time is one event, and so is all time between two operators."""
    groups, lanes = members(traces), dict[str, int]()
    micros = {node: meeting.micros for meeting in meetings(traces) for node in meeting.nodes.values()}
    return [_events(trace, groups, lanes, micros) for trace in traces]


def _events(
    trace: Trace, groups: dict[str, list[int]], lanes: dict[str, int], micros: dict[Node, float]
) -> list[tuple[Token, float]]:
    owners = {node: each for each in operators(trace) for node in each.nodes if node.on_host}
    tokens: list[Token] = []
    times: list[float] = []
    lane_of: dict[int, int] = {}
    reached: dict[tuple[int, int], int] = defaultdict(lambda: -1)
    """How far into the second lane the first has waited already."""
    latest: dict[int, tuple[int, Any]] = {}
    index_of: dict[int, int] = {}
    for node in in_order(trace):
        lane = lane_of[node.id] = lanes.setdefault(node.lane, len(lanes))
        news = {
            dep
            for dep in node.deps
            if lane_of.get(dep, lane) != lane and index_of[dep] > reached[lane, lane_of[dep]]
        }
        for dep in news:
            reached[lane, lane_of[dep]] = max(reached[lane, lane_of[dep]], index_of[dep])
        waits = tuple(sorted({lane_of[dep] for dep in news}))
        owner = owners.get(node) if node.on_host else node
        if not waits and latest.get(lane, (0, 0))[1] is owner and latest[lane][0] == len(tokens) - 1:
            times[-1] += node.duration
        else:
            if node.type in COMMUNICATION:
                token = _transfer(node, trace.rank, groups)._replace(lane=lane, waits=waits)
            elif not node.on_host:
                role = node.attrs["role"] if node.is_stall else "kernel"
                token = Token(lane, waits, node.name, role, False, *_cost([node]))
            elif (own := owners.get(node)) and own.node is node:
                counted = [] if is_uncounted(own) else [n for n in own.nodes if n.on_host]
                token = Token(lane, waits, node.name, "operator", True, *_cost(counted))
            else:
                token = Token(lane, waits, _HOST_GAP, "gap", True)
            latest[lane] = len(tokens), owner
            tokens.append(token)
            times.append(micros.get(node, node.duration))
        index_of[node.id] = len(tokens) - 1
    return list(zip(tokens, times, strict=True))


def _cost(nodes: list[Node]) -> tuple[int, int]:
    return sum(n.attrs.get("num_ops", 0) for n in nodes), sum(n.attrs.get("tensor_size", 0) for n in nodes)


def _transfer(node: Node, rank: int, groups: dict[str, list[int]]) -> Token:
    world = len(groups[WORLD])
    if node.type == Type.COLLECTIVE:
        ranks = len(groups.get(node.group, groups[WORLD]))
    else:
        ranks = node.attrs.get("comm_dst", rank + 1) - rank if node.type == Type.SEND else 0
    return Token(0, (), node.transfer, "transfer", False, 0, node.size, node.transfer, ranks, ranks == world)


def to_trace(tokens: Sequence[Token], micros: Sequence[float], rank: int, world: int) -> Trace:
    """All ranks must get the same tokens, which makes their transfers match."""
    trace, latest = Trace([], rank, world), dict[int, list[int]]()
    for token, duration in zip(tokens, micros, strict=True):
        deps = sorted(each for lane in (token.lane, *token.waits) for each in latest.get(lane, ()))
        first = len(trace.nodes)
        for name, kind, attrs, scale in _nodes(token, trace):
            place = {"is_cpu_op": token.on_host, "tid" if token.on_host else "stream": token.lane + 1}
            attrs = {"role": token.role, **place, **attrs}
            trace.nodes.append(
                Node(len(trace.nodes), name, kind, deps, [], 0, round(duration * scale), attrs)
            )
        if len(trace.nodes) > first:
            latest[token.lane] = list(range(first, len(trace.nodes)))
    return trace


def _nodes(token: Token, trace: Trace) -> Iterator[tuple[str, Type, dict[str, Any], float]]:
    """With the factor on their time."""
    rank, world = trace.rank, trace.world_size
    attrs: dict[str, Any] = {"comm_size": token.bytes, "pg_name": WORLD}
    if not token.transfer:
        cost = {"num_ops": token.flops, "tensor_size": token.bytes} if token.flops or token.bytes else {}
        yield token.name, Type.COMPUTE, cost, 1.0
    elif token.transfer == "send" and world > 1:
        # Each rank sends that far round the ring, and so receives too. Recorded receives add nothing.
        ahead = token.ranks % world or 1
        for name, kind, source in (("send", Type.SEND, rank), ("recv", Type.RECV, (rank - ahead) % world)):
            yield (
                name,
                kind,
                attrs | {"comm_src": source, "comm_dst": (source + ahead) % world, "comm_tag": 0},
                1.0,
            )
    elif token.transfer not in ("send", "recv") and world > 1:
        size = (
            token.ranks
            if not token.whole_world and 0 < token.ranks < world and not world % token.ranks
            else world
        )
        if size < world:
            attrs["pg_name"] = str(size * world + rank // size)
            trace.groups[attrs["pg_name"]] = list(range(rank - rank % size, rank - rank % size + size))
        if token.transfer != UNKNOWN:
            attrs["comm_type"] = Kind[token.transfer.upper()].value
        before, after = (traffic(token.transfer, token.bytes, each)[1] for each in (token.ranks, size))
        scale = after / before if before and token.transfer != UNKNOWN else 1.0
        yield token.transfer, Type.COLLECTIVE, attrs, scale
