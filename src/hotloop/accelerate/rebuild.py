"""The fusable groups of one rank's trace, rebuilt from recorded shapes and the flow of tensors."""

import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import fx

from hotloop.accelerate.cut import Access, cut
from hotloop.accelerate.part import Part, Use
from hotloop.importers.fx.spec import Spec
from hotloop.trace.et.graph import STEP, Trace
from hotloop.trace.et.operators import Operator, operators
from hotloop.trace.et.values import parse, storages, tensors
from hotloop.trace.replay.calls import Call, Ref, Skipped, rebuild, refs

_NUMBER = [1, 8]
"""The elements, and the bytes of each."""
_SHAPE_ONLY = re.compile(r"aten::(\w+_like|new_\w+)")
"""These take a tensor without using its values, as `backward` does with the loss."""
_LAYER = re.compile(
    r"mm$|linear|matmul|conv\d|convolution|pool|attention|einsum|tensordot|embedding|index|gather"
)
"""A trace has neither the layouts that these get in a compiled model, nor the values of indices."""
_DTYPES = {3: torch.int32, 4: torch.int64, 6: torch.float32, 7: torch.float64, 11: torch.bool}
_ENUMERATIONS: dict[str, dict[int, Any]] = {
    "dtype": _DTYPES,
    "input_dtype": _DTYPES,
    "layout": {0: torch.strided},
    "memory_format": {0: torch.contiguous_format, 1: torch.preserve_format, 2: torch.channels_last},
}


class Chain(NamedTuple):
    part: Part
    operators: list[Operator]
    bytes: int
    """Of its inputs and of the outputs that are needed."""


@dataclass
class _Step:
    operator: Operator
    call: Call | None
    """None unless it is fusable."""
    memory: dict[int, Hashable]
    """By storage id, which PyTorch gives out again once a tensor is freed."""
    reads: set[Hashable]
    writes: set[Hashable]


def chains(trace: Trace) -> Iterator[Chain]:
    steps = list(_steps(trace))
    readers: dict[Hashable, set[int]] = defaultdict(set)
    for position, step in enumerate(steps):
        for memory in () if _SHAPE_ONLY.fullmatch(step.operator.node.name) else step.reads:
            readers[memory].add(position)
    for group in _groups(trace, steps):
        members = [steps[position] for position in group]
        last_writes = {memory: position for position in group for memory in steps[position].writes}
        # What nothing reads may be the model's result.
        needed = {
            memory
            for memory, position in last_writes.items()
            if not (later := {each for each in readers[memory] if each > position}) or not later <= set(group)
        }
        part, moved = _Builder().build(members, needed)
        yield Chain(part, [step.operator for step in members], moved)


def _groups(trace: Trace, steps: list[_Step]) -> Iterator[list[int]]:
    """No kernel can join two steps, or a forward pass, a backward pass and an optimiser's update."""
    nodes = {node.id: node for node in trace.nodes}

    def phase(position: int) -> set[Hashable]:
        node, found = steps[position].operator.node, set[Hashable]()
        while node.ctrl_deps and node.ctrl_deps[0] < node.id and node.ctrl_deps[0] in nodes:
            node = nodes[node.ctrl_deps[0]]
            found |= {node.id} if node.name.startswith((STEP, "Optimizer.step")) else set()
            found |= {"backward"} if node.name.startswith("autograd::engine") else set()
        return found

    for _, together in groupby(range(len(steps)), phase):
        positions = list(together)
        for group in cut(
            Access(steps[n].call is not None, steps[n].reads, steps[n].writes) for n in positions
        ):
            yield [positions[n] for n in group]


def _steps(trace: Trace) -> Iterator[_Step]:
    lives, sizes = Counter[int](), dict[int, list[int]]()
    for each in operators(trace):
        given, returned = parse(each.node.inputs.values), parse(each.node.outputs.values)
        used, made = storages(given), storages(returned)
        in_place = "!" in str(each.node.attrs.get("op_schema", ""))
        if made and made <= used and not in_place:
            continue  # A view.
        # A Python number becomes a tensor without any operator, often in the place of an earlier one.
        lives.update({x[1] for x in tensors(given) if x[3:5] == _NUMBER != sizes.get(x[1])})
        sizes |= {tensor[1]: tensor[3:5] for tensor in tensors(returned)}
        lives.update(made - used)
        memory: dict[int, Hashable] = {storage: (storage, lives[storage]) for storage in used | made}
        on_cpu = not each.device_micros and all(tensor[5] in ("cpu", "") for tensor in tensors(given))
        written = made or (used if in_place else set())
        yield _Step(
            each,
            _fusable(each) if on_cpu else None,
            memory,
            {memory[s] for s in used},
            {memory[s] for s in written},
        )


def _fusable(each: Operator) -> Call | None:
    try:
        call = rebuild(each.node)
    except Skipped:
        return None
    if not (call.results and all(isinstance(result, Ref) for result in call.results)):
        return None
    args, kwargs = mapped(call, _spec)
    return call if Use(call.op, args, kwargs).is_supported and not _LAYER.search(call.op.name()) else None


def mapped(call: Call, function: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments, with `function` of each tensor. A trace holds torch's enumerations as numbers."""

    def visit(name: str, value: Any) -> Any:
        if type(value) is int and name in _ENUMERATIONS:
            return _ENUMERATIONS[name].get(value, value)
        return (
            function(value)
            if isinstance(value, Ref)
            else [visit(name, x) for x in value]
            if isinstance(value, list)
            else value
        )

    names = (argument.name for argument in call.op._schema.arguments)
    return tuple(map(visit, names, call.args)), {
        name: visit(name, value) for name, value in call.kwargs.items()
    }


def _spec(ref: Ref) -> Spec:
    """Older traces have no strides."""
    strides = ref.strides or tuple(math.prod(ref.shape[axis + 1 :]) for axis in range(len(ref.shape)))
    return Spec(ref.shape, strides, ref.dtype)


class _Builder:
    def __init__(self) -> None:
        self.graph = fx.Graph()
        self.inputs: dict[tuple[Hashable, Ref], fx.Node] = {}
        self.latest: dict[Hashable, tuple[fx.Node, Ref]] = {}

    def build(self, steps: list[_Step], needed: set[Hashable]) -> tuple[Part, int]:
        for step in steps:
            assert step.call
            args, kwargs = mapped(
                step.call, lambda ref, step=step: self._value(step.memory.get(ref.storage), ref)
            )
            node, results = (
                self.graph.call_function(step.call.op, args, kwargs),
                list(refs(step.call.results)),
            )
            for n, ref in enumerate(results):
                result = node if len(results) == 1 else self.graph.call_function(operator.getitem, (node, n))
                self.latest[step.memory.get(ref.storage)] = result, ref
        given = {memory for memory, _ in self.inputs}
        self.graph.output(
            tuple(node for memory, (node, _) in self.latest.items() if memory in needed - given)
        )
        part = Part(self.graph, tuple(_spec(ref) for _, ref in self.inputs))
        written = sum(
            _spec(ref).bytes for memory, (_, ref) in self.latest.items() if memory in needed | given
        )
        return part, part.input_bytes + written

    def _value(self, memory: Hashable, ref: Ref) -> fx.Node:
        if memory in self.latest:
            node, own = self.latest[memory]
            layout = list(ref.shape), list(_spec(ref).strides), ref.offset - own.offset
            return (
                node
                if ref == own
                else self.graph.call_function(torch.ops.aten.as_strided.default, (node, *layout))
            )
        if (memory, ref) not in self.inputs:
            last = next(reversed(self.inputs.values()), None)
            with self.graph.inserting_after(last) if last else self.graph.inserting_before(None):
                self.inputs[memory, ref] = self.graph.placeholder(f"input_{len(self.inputs)}")
        return self.inputs[memory, ref]
