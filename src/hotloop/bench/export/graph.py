"""A module as the ops that one rank runs, each with the ops that it takes data from."""

from dataclasses import dataclass, field
from typing import Any

from iree.compiler import ir

from hotloop.bench.export import costs
from hotloop.bench.export.collectives import Collective, set_aside
from hotloop.bench.export.timing import alone
from hotloop.importers.mlir.parsing import Document, operations
from hotloop.importers.mlir.tensors import lower_to_linalg
from hotloop.support.errors import HotloopError

MAX_OPS = 200_000
"""With loops unrolled."""
_VIEWS = {f"tensor.{name}" for name in ("expand_shape", "collapse_shape", "reshape", "cast", "extract_slice")}
_CONTROL = ("scf.for", "scf.while", "scf.if", "scf.index_switch")
Shapes = list[tuple[list[int], str]]


@dataclass
class Op:
    name: str
    deps: set[int]
    inputs: Shapes
    outputs: Shapes
    flops: int
    bytes: int
    """For a collective those of its inputs, and otherwise of its inputs and results."""
    collective: Collective | None = None
    module: str = ""
    """The op by itself, as a function, if it is to be timed."""


@dataclass
class Graph:
    ops: list[Op] = field(default_factory=list)
    ranks: int = 1
    notes: list[str] = field(default_factory=list)


def read_graph(text: str, origin: str, timed: bool) -> Graph:
    """`text` has a function `main`."""
    document = Document(text, origin)
    with ir.Context(), ir.Location.unknown():
        module, _ = document.parse("main")
        collectives, ranks = set_aside(document, module)
        lower_to_linalg(document, module, "canonicalize", "cse")
        block = ir.SymbolTable(module)["main"].regions[0].blocks[0]
        walk = _Walk(origin, collectives, timed, Graph(ranks=ranks))
        walk.block(block, [set() for _ in block.arguments])
    if not walk.graph.ops:
        raise HotloopError(f"{origin}: it computes nothing from its inputs. Give a function on tensors.")
    walk.graph.notes[:] = dict.fromkeys(walk.graph.notes)
    return walk.graph


@dataclass
class _Walk:
    origin: str
    collectives: dict[str, Collective]
    timed: bool
    graph: Graph
    sources: dict[Any, set[int]] = field(default_factory=dict)
    """The ops that each value comes from. What only constants decide is left out, as a compiler folds it."""
    visited: int = 0

    def block(self, block: Any, given: list[set[int]]) -> list[set[int]]:
        """Returns the sources of what it yields."""
        self.sources.update(zip(block.arguments, given, strict=True))
        *body, end = (each.operation for each in block.operations)
        self.visited += len(body) + 1
        if self.visited > MAX_OPS:
            raise HotloopError(
                f"{self.origin}: runs more than the limit of {MAX_OPS:,} ops. Shorten its loops."
            )
        for op in body:
            self._control(op) if op.name in _CONTROL else self._plain(op)
        return [self.sources.get(value, set()) for value in end.operands]

    def _control(self, op: Any) -> None:
        given = [self.sources.get(value, set()) for value in op.operands]
        bounds: list[Any] = (
            [_constant(value) for value in list(op.operands)[:3]] if op.name == "scf.for" else [None]
        )
        if None in bounds:
            self.graph.notes.append(
                f"The body of each {op.name} counts once, as data decides how often it runs."
            )
            found = set[int]().union(*given)
            for block in (block for region in op.regions for block in region.blocks):
                found = found.union(*self.block(block, [found] * len(block.arguments)))
            results = [found] * len(op.results)
        else:
            results = given[3:]
            for _ in range(*bounds):
                results = self.block(op.regions[0].blocks[0], [set(), *results])
        self.sources.update(zip(op.results, results, strict=True))

    def _plain(self, op: Any) -> None:
        collective = (
            self.collectives.get(op.attributes["callee"].value) if "callee" in op.attributes else None
        )
        used = [value for each in (op, *operations(op)) for value in each.operands if value in self.sources]
        if not (used or collective):
            return
        deps, made = set[int]().union(*map(self.sources.__getitem__, used)), costs.tensor_types(op.results)
        if made and op.name not in _VIEWS:
            given = costs.tensor_types(costs.inputs_of(op))
            if not all(each.has_static_shape for each in given + made):
                raise HotloopError(
                    f"{self.origin}: {op.name} has a dynamic size. Export the model with fixed shapes."
                )
            if not (collective or op.name.startswith(("linalg.", "tensor.")) or not op.regions):
                self.graph.notes.append(f"{op.name} has its bytes, and no count of FLOPs.")
            name, size = (
                collective.name if collective else costs.name_of(op),
                costs.size_of(given)
                if collective
                else costs.size_of(given + made) + costs.gathered_bytes(op),
            )
            module = alone(op) if self.timed and not collective else ""
            self.graph.ops.append(
                Op(name, deps, _shapes(given), _shapes(made), costs.flops_of(op), size, collective, module)
            )
            deps = {len(self.graph.ops) - 1}
        self.sources.update(dict.fromkeys(op.results, deps))


def _constant(value: Any) -> Any:
    owner = value.owner
    return (
        owner.attributes["value"].value
        if isinstance(value, ir.OpResult) and owner.name == "arith.constant"
        else None
    )


def _shapes(types: list[Any]) -> Shapes:
    return [(list(each.shape), str(each.element_type)) for each in types]
