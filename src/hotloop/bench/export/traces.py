"""A model's graph as the ETs of its ranks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hotloop.bench.export.graph import Graph, Op, Shapes, read_graph
from hotloop.bench.export.timing import micros_of
from hotloop.bench.frontends.choose import choose_frontend
from hotloop.bench.frontends.mlirfile import MAX_BYTES
from hotloop.bench.models import Model
from hotloop.importers.mlir.entry import as_main
from hotloop.programs.pyfile import describe
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text
from hotloop.trace.et.folder import write_traces
from hotloop.trace.et.graph import MAX_RANKS, SCHEMA, WORLD, Arguments, Kind, Node, Trace, Type
from hotloop.trace.simulate.network import Network

_TYPES = {
    "f16": "c10::Half", "bf16": "c10::BFloat16", "f32": "float", "f64": "double",
    "i1": "bool", "i8": "signed char", "i16": "short int", "i32": "int", "i64": "long int",
}  # fmt: skip


@dataclass(frozen=True)
class Hardware:
    gflops: float
    memory: float
    """In GB/s."""
    network: Network

    def __post_init__(self) -> None:
        if not all(
            0 < each < math.inf
            for each in (self.gflops, self.memory, self.network.bandwidth, self.network.latency + 1)
        ):
            raise HotloopError("A speed of the hardware is not a positive number. Correct it.")

    def micros(self, op: Op) -> float:
        return max(op.flops / self.gflops, op.bytes / self.memory) / 1000


def export(
    name: str, folder: Path, ranks: int | None, hardware: Hardware, threads: int | None
) -> tuple[Graph, int]:
    """With `threads`, ops are timed here. Returns the graph, and how many of its ops have a measured time."""
    graph = read_graph(_module(Model.named(name)), name, timed=bool(threads))
    if not graph.ranks <= (count := ranks or graph.ranks) <= MAX_RANKS:
        raise HotloopError(
            f"{name}: is written for {graph.ranks} ranks. Give --ranks from that up to {MAX_RANKS}."
        )
    graph.ranks = count
    modules = dict.fromkeys(op.module for op in graph.ops if op.module)
    times = {module: micros for module in modules if threads and (micros := micros_of(module, threads))}
    write_traces(_traces(graph, hardware, times), range(count), folder)
    return graph, sum(op.module in times for op in graph.ops)


def _module(model: Model) -> str:
    if model.is_mlir and model.file:
        return as_main(read_text(model.file, MAX_BYTES), str(model.file), model.function, MAX_BYTES)[0]
    loaded = model.load(None)
    try:
        return choose_frontend(*loaded)[1].export()
    except Exception as error:  # An exporter can raise anything.
        cause = error if isinstance(error, HotloopError) else f"does not export ({describe(error)})."
        raise HotloopError(f"{model.name}: {cause}") from None


def _traces(graph: Graph, hardware: Hardware, times: dict[str, float]) -> Iterator[Trace]:
    world = tuple(range(graph.ranks))
    used = (
        tuple(sorted(group))
        for op in graph.ops
        if op.collective and op.collective.kind is not None
        for group in op.collective.groups
    )
    names = {group: str(n) for n, group in enumerate(dict.fromkeys([world, *used]))}
    groups = {name: list(group) for group, name in names.items() if name != WORLD}
    for rank in world:
        writer = _Rank(rank, names, hardware.network)
        for op in graph.ops:
            writer.transfer(op) if op.collective else writer.compute(op, times.get(op.module), hardware)
        yield Trace(writer.nodes, rank, graph.ranks, groups, graph.notes, {"schema": SCHEMA})


@dataclass
class _Rank:
    """`data_deps` are the flow of data. `ctrl_deps` keep the order, and let transfers overlap."""

    rank: int
    groups: dict[tuple[int, ...], str]
    network: Network
    nodes: list[Node] = field(default_factory=list)
    made: list[set[int]] = field(default_factory=list)
    """For each op so far, the nodes that its users wait for."""
    last: dict[str, int] = field(default_factory=dict)

    def _add(self, op: Op, kind: Type, attrs: dict[str, Any], after: list[int]) -> Node:
        deps = sorted({node for dep in op.deps for node in self.made[dep]})
        attrs = {"is_cpu_op": kind == Type.COMPUTE, "duration_source": "estimated"} | attrs
        node = Node(len(self.nodes), op.name, kind, deps, after, attrs=attrs)
        node.inputs, node.outputs = _arguments(op.inputs), _arguments(op.outputs)
        self.nodes.append(node)
        return node

    def _after(self, *lanes: str) -> list[int]:
        return [self.last[lane] for lane in lanes if lane in self.last]

    def compute(self, op: Op, measured: float | None, hardware: Hardware) -> None:
        attrs = {"num_ops": op.flops, "tensor_size": op.bytes} | (
            {"duration_source": "measured"} if measured else {}
        )
        node = self._add(op, Type.COMPUTE, attrs, self._after("compute"))
        node.duration, self.last["compute"] = max(measured or hardware.micros(op), 1), node.id
        self.made.append({node.id})

    def transfer(self, op: Op) -> None:
        assert op.collective
        kind, after, added = op.collective.kind, self._after("compute", "transfer"), []
        everyone = [] if kind is None else [list(next(iter(self.groups)))]
        for group in (
            each for each in op.collective.groups or everyone if self.rank in each and len(set(each)) > 1
        ):
            attrs: dict[str, Any] = {"comm_size": op.bytes}
            if kind is None:
                attrs |= {"comm_src": group[0], "comm_dst": group[1], "comm_tag": len(self.made)}
                node = self._add(op, Type.SEND if self.rank == group[0] else Type.RECV, attrs, after)
            else:
                attrs |= {"comm_type": int(kind), "pg_name": self.groups[tuple(sorted(group))]}
                node = self._add(
                    op,
                    Type.COLLECTIVE,
                    attrs | ({"comm_root": group[0]} if kind == Kind.BROADCAST else {}),
                    after,
                )
            node.duration, self.last["transfer"] = max(self.network.micros(node, group), 1), node.id
            added.append(node.id)
        self.made.append(set(added) or {node for dep in op.deps for node in self.made[dep]})


def _arguments(shapes: Shapes) -> Arguments:
    types = [f"Tensor({_TYPES.get(kind, kind)})" for _, kind in shapes]
    return Arguments("", repr([shape for shape, _ in shapes]), repr(types))
