"""Chakra's Text workloads: a table of layers with their times and collectives, and a kind of parallelism."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text
from hotloop.trace.et.graph import WORLD, Kind, Node, Trace, Type
from hotloop.trace.simulate.parallelism import DATA, STORED

MAX_BYTES, MAX_NODES = 2**24, 10**7
_KINDS = {
    "ALLREDUCE": Kind.ALL_REDUCE, "ALLTOALL": Kind.ALL_TO_ALL, "ALLGATHER": Kind.ALL_GATHER,
    "REDUCESCATTER": Kind.REDUCE_SCATTER, "NONE": None,
}  # fmt: skip
_DLRM = ("HYBRID_DLRM", "HYBRID_DLRM_ENHANCED")
_PARALLELISMS = ("MICRO", "DATA", "MODEL", "HYBRID_DATA_MODEL", "HYBRID_MODEL_DATA", *_DLRM)


class Phase(NamedTuple):
    layer: str
    name: str
    micros: int
    collective: str
    size: int


class Layer(NamedTuple):
    forward: Phase
    inputs: Phase
    weights: Phase
    """The passes for the gradients of the inputs and of the weights."""


@dataclass(frozen=True)
class Workload:
    parallelism: str
    last_bottom: int
    layers: list[Layer]
    text: str


def read_workload(path: Path) -> Workload:
    text = read_text(path, MAX_BYTES)
    lines = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]

    def fault(index: int, cause: str) -> HotloopError:
        return HotloopError(f"{path}, line {lines[index][0]}: {cause}. Correct the file.")

    def whole(index: int, column: int) -> int:
        word = "".join(lines[index][1][column : column + 1])
        if not (word.isdecimal() and len(word) < 19):
            raise fault(index, f"column {column + 1} is {word[:40]!r}, and must be a whole number")
        return int(word)

    def phase(index: int, name: str, column: int) -> Phase:
        words = lines[index][1]
        if words[column + 1] not in _KINDS:
            raise fault(index, f"{words[column + 1][:40]!r} is none of {', '.join(_KINDS)}")
        return Phase(words[0], name, whole(index, column), words[column + 1], whole(index, column + 2))

    if len(lines) < 3:
        raise HotloopError(
            f"{path}: a Text workload needs its parallelism, a count and a layer. Correct the file."
        )
    if (parallelism := lines[0][1][0]) not in _PARALLELISMS:
        raise fault(0, f"{parallelism[:40]!r} is none of {', '.join(_PARALLELISMS)}")
    layers = []
    for index, (_, words) in enumerate(lines[2:], 2):
        if len(words) < 12:
            raise fault(index, f"has {len(words)} columns, and a layer has 12")
        layers.append(Layer(phase(index, "FWD", 2), phase(index, "BWD_IG", 5), phase(index, "BWD_WG", 8)))
    if whole(1, 0) != len(layers):
        raise fault(1, f"announces {whole(1, 0)} layers, and {len(layers)} follow")
    last_bottom = whole(0, 1) if parallelism in _DLRM else 0
    if parallelism in _DLRM and last_bottom >= len(layers) - 1:
        raise fault(0, f"no top layer follows layer {last_bottom}")
    return Workload(parallelism, last_bottom, layers, text)


@dataclass
class _Builder:
    nodes: list[Node] = field(default_factory=list)
    updated: dict[int, Node] = field(default_factory=dict)
    """What each layer's next forward pass waits for."""

    def compute(self, phase: Phase, *after: Node | None) -> Node:
        node = self._add(f"COMP_NODE_{phase.layer}_{phase.name}", Type.COMPUTE, after)
        node.duration = phase.micros
        return node

    def collective(self, phase: Phase, after: Node | None) -> Node | None:
        """`after` itself where the phase has none."""
        if (kind := _KINDS[phase.collective]) is None:
            return after
        node = self._add(f"COMM_COLL_NODE_{phase.layer}_{phase.collective}", Type.COLLECTIVE, (after,))
        node.attrs |= {"comm_type": kind.value, "comm_size": phase.size}
        return node

    def _add(self, name: str, kind: Type, after: tuple[Node | None, ...]) -> Node:
        deps = sorted({each.id for each in after if each})
        self.nodes.append(Node(len(self.nodes), name, kind, deps, attrs={"is_cpu_op": False}))
        return self.nodes[-1]

    def data_parallel(self, layers: list[Layer], last_bottom: int | None) -> None:
        """With `last_bottom`, layer 0 is DLRM's embedding, whose all-to-alls overlap the bottom layers."""
        last = exchanged = returned = None
        for n, layer in enumerate(layers):
            last = self.compute(
                layer.forward, last, self.updated.get(n), exchanged if n == last_bottom else None
            )
            if last_bottom is not None and layer.forward.collective == "ALLTOALL":
                sent = self.collective(layer.forward, last)
                exchanged = sent if n == 0 else exchanged
        for n, layer in reversed(list(enumerate(layers))):
            last = self.compute(layer.weights, last, None if n else returned)
            self.updated[n] = self.collective(layer.weights, last) or last
            if n:
                last = self.compute(layer.inputs, last)
            if n - 1 == last_bottom:
                returned = self.collective(layers[0].inputs, last)

    def model_parallel(self, layers: list[Layer], hybrid: bool) -> None:
        last = passed = None
        for n, layer in enumerate(layers):
            last = self.collective(layer.forward, self.compute(layer.forward, last, self.updated.get(n)))
        for n, layer in reversed(list(enumerate(layers))):
            gradient = self.compute(layer.inputs, last, passed)
            passed = self.collective(layer.inputs, gradient) if n else None
            last = self.compute(layer.weights, gradient)
            self.updated[n] = (self.collective(layer.weights, last) if hybrid else None) or last


def workload_traces(path: Path, ranks: int, passes: int) -> Iterator[Trace]:
    workload, builder = read_workload(path), _Builder()
    layers, parallelism = workload.layers, workload.parallelism
    if 6 * len(layers) * passes > MAX_NODES:
        raise HotloopError(
            f"{path}: {passes:,} passes may give more than {MAX_NODES:,} nodes. Ask for fewer."
        )
    for _ in range(passes):
        if parallelism == "MICRO":
            for layer in layers:
                builder.collective(layer.weights, None)
        elif parallelism in ("DATA", *_DLRM):
            builder.data_parallel(layers, workload.last_bottom if parallelism in _DLRM else None)
        else:
            builder.model_parallel(layers, hybrid=parallelism != "MODEL")
    if not builder.nodes:
        raise HotloopError(
            f"{path}: no layer has a weight-gradient collective, so there is no node. Give one."
        )
    metadata = {"schema": "1.0.2-chakra.1.0.0", "input_file": workload.text}
    if workload.parallelism in ("DATA", "MICRO"):
        metadata[STORED] = json.dumps({WORLD: DATA})
    return (Trace(builder.nodes, rank, ranks, metadata=metadata) for rank in range(ranks))
