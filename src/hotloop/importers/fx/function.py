"""From the traced values to a loop tree: what is stored, what is computed again, and in which nests."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from hotloop.importers.fx.body import Body, Buffer
from hotloop.importers.fx.epilogue import dependents, epilogue_body, epilogue_nest
from hotloop.importers.fx.index import Position, flat
from hotloop.importers.fx.memory import Memory
from hotloop.importers.fx.nests import Nest, nests_over
from hotloop.importers.fx.reductions import reduced
from hotloop.importers.fx.sizes import Size, Unsupported, expression, product, rough
from hotloop.importers.fx.spec import Spec
from hotloop.importers.fx.statements import Statements, failure
from hotloop.importers.fx.tracer import tracing
from hotloop.importers.fx.values import Value, View, dense_strides, is_dense, order_of
from hotloop.tree.expr import op
from hotloop.tree.layers import Fused, Product, Strided
from hotloop.tree.nodes import Tree
from hotloop.tree.walk import needs

_WORTH_STORING = 16
"""Additions for each element, above which several nests share a value and do not each compute it."""


class Lowered(NamedTuple):
    fused: Fused
    """Its arguments are `argN` for input N, `outN` for output N, and the symbols."""
    written: list[int]
    """The inputs that it updates."""
    outputs: Sequence[Spec]


class _Store(NamedTuple):
    view: View
    buffer: Buffer
    strides: tuple[Size, ...]


def lower(
    function: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Any],
    outputs: Sequence[Spec] | None = None,
    sizes: Mapping[str, int] | None = None,
    constants: Collection[int] = (),
) -> Lowered:
    """`inputs` are specs, sizes and numbers. `sizes` has an example of each symbol in them."""
    with tracing(sizes or {}) as tracer:
        memory = tracer.memory
        given = [memory.example(each) for each in inputs]
        tensors = {n: each for n, each in enumerate(given) if isinstance(each, Tensor)}
        arguments = {n: memory.argument(each, f"arg{n}") for n, each in tensors.items()}
        with tracer:
            results = function(*given)
        stores: list[_Store] = []
        outputs = list(map(memory.spec, results)) if outputs is None else outputs
        for n, (result, spec) in enumerate(zip(results, outputs, strict=True)):
            if spec.elements:
                if (view := memory.view(result)).shape != spec.shape or not is_dense(
                    spec.shape, spec.strides
                ):
                    raise Unsupported("a result has gaps, or another shape than its decomposition")
                buffer = Buffer(f"out{n}", spec.shape, spec.strides, view.value.kind)
                stores.append(_Store(view, buffer, spec.strides))
        buffers = {n: value.buffer for n, value in arguments.items() if value.buffer}
        written = [n for n in buffers if memory.view(tensors[n]).value is not arguments[n]]
        if not (stores or written):
            raise Unsupported("it computes nothing")
        updates = [_Store(memory.view(tensors[n]), buffers[n], buffers[n].strides) for n in written]
        before = {value: value.buffer for value in memory.values}
        try:
            program = _Program(memory, stores, updates, follows_sources=True)
        except Unsupported:  # A reshape may not fit the other layout.
            for value, own in before.items():
                value.buffer, value.is_transposed = own, False
            program = _Program(memory, stores, updates, follows_sources=False)
        known = {buffers[n] for n in constants if n in buffers}
        fused = program.fused([*buffers.values(), *(each.buffer for each in stores)], known, sizes or {})
    return Lowered(fused, written, outputs)


class _Program:
    def __init__(
        self, memory: Memory, results: list[_Store], updates: list[_Store], follows_sources: bool
    ) -> None:
        """With `follows_sources`, a transposing copy is put off until a result needs it."""
        self.memory, self.stores, self.count = memory, results + updates, 0
        self.results = results
        if len(layers := [value for value in memory.values if value.layer]) > 1:
            raise Unsupported("it has several layers")
        self.layer = layers[0] if layers else None
        self.follows_sources = follows_sources and not layers
        self.before: list[Nest] = []
        self.after: list[Nest] = []
        self.epilogue: Nest | None = None
        self._nests()

    def _temporary(self, value: Value, kind: str = "") -> Buffer:
        self.count += 1
        return Buffer(f"t{self.count}", value.shape, value.strides, kind or value.kind)

    def _homes(self, value: Value) -> list[Buffer]:
        """The outputs that hold just this value, or else a temporary."""
        own = [s for s in self.results if s.view.value is value and s.view.fills(s.view.shape, s.strides)]
        return [each.buffer for each in own] or [self._temporary(value)]

    def _settle(self, value: Value, buffers: list[Buffer]) -> None:
        value.buffer = buffers[0]
        self.stores = [each for each in self.stores if each.buffer not in buffers]

    def _order(self, view: View) -> list[int]:
        return view.source_order() if self.follows_sources else view.order

    def _compute(self, value: Value) -> list[Nest]:
        if value.reduction:
            return reduced(value, self._temporary, self._order(value.operands[-1]))
        buffers, strides = self._homes(value), value.strides
        is_result = any(each.buffer in buffers for each in self.results)
        if (order := value.order if is_result else self._order(value.whole)) != value.order:
            strides, value.is_transposed = dense_strides(value.shape, order), True
            buffers = [buffers[0]._replace(strides=strides)]
        stores = [_Store(value.whole, each, strides) for each in buffers]
        nests = nests_over(value.shape, order, _storing(stores))
        self._settle(value, buffers)
        return nests

    def _nests(self) -> None:
        values, layer = self.memory.values, self.layer
        stored, live = _stored(values, self.stores, [each.view for each in self.memory.checks])
        later, aligned = dependents(layer, values) if layer else (set(values), set())
        for value in (value for value in stored if value not in later):
            self.before += self._compute(value)
        if layer:
            self._fuse(layer, aligned, [value for value in live if value not in aligned])
        for value in (value for value in stored if value in later and value not in aligned):
            self.after += self._compute(value)
        for check in self.memory.checks:
            self.after += nests_over(check.view.shape, order_of(check.view.strides), check.fill)
        overwritten: set[Buffer | None] = set()
        for (shape, order), group in _groups(self.stores).items():
            own = nests_over(shape, order, _storing(group))
            for body in (nest.body for nest in own):
                places = dict(body.stores.keys())
                if any(each in overwritten or places.get(each, at) != at for each, at in body.loads):
                    raise Unsupported("it would read an input after updating it")
            overwritten |= {store.buffer for store in group}
            self.after += own

    def _fuse(self, layer: Value, aligned: set[Value], others: list[Value]) -> None:
        assert layer.layer
        views = [*(view for value in others for view in value.operands), *(s.view for s in self.stores)]
        wanted = {view.value for view in (*views, *(each.view for each in self.memory.checks))} & aligned
        targets = {value: self._homes(value) for value in self.memory.values if value in wanted}
        try:
            self.epilogue = epilogue_nest(layer, targets)
        except Unsupported:
            self.epilogue = epilogue_nest(layer, targets := {layer: self._homes(layer)})
        for value in layer.layer.also:
            self._settle(value, self._homes(value)[:1])
        for value, buffers in targets.items():
            self._settle(value, buffers)

    def fused(self, given: list[Buffer], constants: set[Buffer], symbols: Collection[str]) -> Fused:
        for nest in (nests := self.before + self.after):
            nest.join_short_loops()
        out = Statements(nests, given)
        before, after = (sum(map(out.loops, own), ()) for own in (self.before, self.after))
        unequal = (op("!=", *map(expression, pair)) for pair in self.memory.equal if pair[0] != pair[1])
        before = (*(failure(each, "two sizes differ") for each in unequal), *before)
        names = (*(each.name for each in given), *symbols)
        tree = Tree(
            "part", out.arrays, dict.fromkeys(symbols, "int64"), before + after, names, tuple(symbols)
        )
        if not (self.layer and self.layer.layer and self.epilogue):
            return Fused(tree)
        description = self.layer.layer
        epilogue = epilogue_body(self.epilogue, description.columns, out)

        def strided(view: View) -> Strided:
            assert view.value.buffer
            strides = tuple(map(expression, view.broadcast(view.shape).strides))
            return Strided(out.flat(view.value.buffer), expression(view.offset), strides)

        views = [*self.layer.operands, *(value.whole for value in description.also)]
        layer = description.layer(*map(strided, views))
        if isinstance(layer, Product) and (right := views[1].value.buffer) in constants:
            assert right
            is_alone = views[0].value.buffer != right and right.name not in needs(tree, tree.body + epilogue)
            is_fixed = all(isinstance(n, int) for n in (*views[1].shape, *views[1].strides, views[1].offset))
            layer = replace(layer, constant=is_alone and is_fixed)
        return Fused(tree, layer, len(before), epilogue, self.layer.kind)


def _groups(stores: list[_Store]) -> dict[Any, list[_Store]]:
    groups: dict[Any, list[_Store]] = defaultdict(list)
    for store in stores:
        shape = store.view.shape
        groups[shape, tuple(axis for axis in order_of(store.strides) if shape[axis] != 1)].append(store)
    return groups


def _storing(group: list[_Store]) -> Callable[[Body, Position], None]:
    def fill(body: Body, position: Position) -> None:
        for store in group:
            body.store(store.view.at(body, position), store.buffer, flat(position, store.strides))

    return fill


def _stored(
    values: list[Value], stores: list[_Store], checked: list[View]
) -> tuple[list[Value], list[Value]]:
    """Reductions, what a layer or a gather reads, work that a broadcast would repeat, and costly work that
    several nests or neighbouring elements need. And all values that are used."""
    costs: dict[Value, int] = {}
    constants: set[Value] = set()
    for value in values:
        is_constant = all(view.value in constants for view in value.operands)
        if value.formula and is_constant and (value.operands or not value.cost) and not value.table:
            constants.add(value)
        inlined = sum(costs[view.value] for view in value.operands if not view.repeats)
        costs[value] = value.cost + inlined if value.formula and value not in constants else 0
    readers: dict[Value, set[Any]] = defaultdict(set)
    for key, group in _groups(stores).items():
        for store in group:
            readers[store.view.value].add(key)
    for view in checked:
        readers[view.value].add(view)
    for value in (value for value in values if value.layer):
        readers[value].add(value)
    repeated, needed, stored = set[Value](), set[Value | None](), []
    windows: dict[Value, set[tuple[Size, int]]] = defaultdict(set)
    for value in (value for value in reversed(values) if readers[value]):
        overlap = sum(count for _, count in windows[value]) > 1.5 * rough(product(value.shape))
        shared = (len(readers[value]) > 1 or overlap) and costs[value] >= _WORTH_STORING
        is_formula = value.formula and (shared or value in needed or (value in repeated and costs[value]))
        if value.reduction or is_formula:
            stored.append(value)
        needed |= {view.value for view in value.operands} if value.layer else {value.table}
        for view in value.operands:
            readers[view.value] |= {value} if stored[-1:] == [value] else readers[value]
            windows[view.value].add((view.offset, rough(product(view.shape))))
            repeated |= {view.value} if view.repeats else set()
    return stored[::-1], [value for value in values if readers[value]]
