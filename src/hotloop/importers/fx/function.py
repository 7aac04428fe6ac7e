"""From the traced values to one MLIR function: what is stored, what is computed again, and in which nests."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from hotloop.importers.fx.body import Body, Buffer
from hotloop.importers.fx.index import Position, Unsupported, flat
from hotloop.importers.fx.nests import Nest, nests_over
from hotloop.importers.fx.spec import Spec
from hotloop.importers.fx.tracer import tracing
from hotloop.importers.fx.values import Value, View, is_dense

_WORTH_STORING = 16
"""Additions for each element, above which several nests share a value and do not each compute it."""
_LONG_SUM, _LONG_ROW = 32, 2048
"""More float32 terms are added up in float64, as PyTorch's cascades are more exact than a running sum.
A row is summed in SIMD lanes, so it can be longer."""


class Lowered(NamedTuple):
    mlir: str
    """`main` takes the tensors among the inputs, and returns the outputs that have elements."""
    written: list[int]
    """The inputs that it updates."""


class _Store(NamedTuple):
    view: View
    strides: tuple[int, ...]
    buffer: Buffer


def lower(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Any], outputs: Sequence[Spec]
) -> Lowered:
    """`inputs` are specs and numbers. Each tensor becomes a flat memref, so that it can have any strides."""
    with tracing() as tracer:
        given = [each.empty() if isinstance(each, Spec) else each for each in inputs]
        tensors = {n: each for n, each in enumerate(given) if isinstance(each, Tensor)}
        arguments = {n: tracer.argument(each, f"%arg{k}") for k, (n, each) in enumerate(tensors.items())}
        with tracer:
            results = function(*given)
        stores: list[_Store] = []
        for result, spec in (
            (result, spec) for result, spec in zip(results, outputs, strict=True) if spec.elements
        ):
            if tuple(result.shape) != spec.shape or not is_dense(spec.shape, spec.strides):
                raise Unsupported("a result has gaps, or another shape than its decomposition")
            view = tracer.view(result)
            stores.append(
                _Store(view, spec.strides, Buffer(f"%out{len(stores)}", (spec.elements,), view.value.kind))
            )
        returned = [store.buffer for store in stores]
        buffers = {n: value.buffer for n, value in arguments.items() if value.buffer}
        written = [n for n, each in tensors.items() if tracer.view(each).value is not arguments[n]]
        stores += [_Store(tracer.view(tensors[n]), tensors[n].stride(), buffers[n]) for n in written]
        if not stores:
            raise Unsupported("it computes nothing")
        temporaries, nests = _nests(tracer.values, stores)
    return Lowered(_module(list(buffers.values()), temporaries, returned, nests), written)


def _nests(values: list[Value], stores: list[_Store]) -> tuple[list[Buffer], list[Nest]]:
    groups: dict[Any, list[_Store]] = defaultdict(list)
    for store in stores:
        axes = [axis for axis, size in enumerate(store.view.shape) if size > 1]
        groups[store.view.shape, tuple(sorted(axes, key=lambda axis: -store.strides[axis]))].append(store)
    temporaries, nests = list[Buffer](), list[Nest]()
    for value in _stored(values, groups):
        nests += (_reduce if value.reduction else _compute)(value, temporaries)
    overwritten: set[Buffer] = set()
    for (shape, order), group in groups.items():
        own = nests_over(shape, order, _storing(group))
        for body in (nest.body for nest in own):
            if any(each in overwritten or body.stores.get(each, at) != at for each, at in body.loads):
                raise Unsupported("it would read an input after updating it")
        overwritten |= {store.buffer for store in group}
        nests += own
    return temporaries, nests


def _storing(group: list[_Store]) -> Callable[[Body, Position], None]:
    def fill(body: Body, position: Position) -> None:
        for store, element in [(store, store.view.at(body, position)) for store in group]:
            body.store(element, store.buffer, (flat(position, store.strides),))

    return fill


def _stored(values: list[Value], groups: dict[Any, list[_Store]]) -> list[Value]:
    """Reductions, work that a broadcast would repeat, and costly work that several nests need."""
    costs: dict[Value, int] = {}
    constants: set[Value] = set()
    for value in values:
        if (
            value.formula
            and all(view.value in constants for view in value.operands)
            and (value.operands or not value.cost)
        ):
            constants.add(value)
        inlined = sum(costs[view.value] for view in value.operands if not view.repeats)
        costs[value] = value.cost + inlined if value.formula and value not in constants else 0
    readers: dict[Value, set[Any]] = defaultdict(set)
    for key, group in groups.items():
        for store in group:
            readers[store.view.value].add(key)
    repeated, stored = set[Value](), []
    for value in (value for value in reversed(values) if readers[value]):
        shared = len(readers[value]) > 1 and costs[value] >= _WORTH_STORING
        if value.reduction or shared or (value in repeated and costs[value]):
            stored.append(value)
        for view in value.operands:
            readers[view.value] |= {value} if stored[-1:] == [value] else readers[value]
            repeated |= {view.value} if view.repeats else set()
    return stored[::-1]


def _temporary(value: Value, kind: str, temporaries: list[Buffer]) -> Buffer:
    shape = tuple(value.shape[axis] for axis in value.order if value.shape[axis] > 1) or (1,)
    temporaries.append(Buffer(f"%t{len(temporaries)}", shape, kind))
    return temporaries[-1]


def _compute(value: Value, temporaries: list[Buffer]) -> list[Nest]:
    buffer, whole = _temporary(value, value.kind, temporaries), View(value, value.shape, value.strides, 0)
    nests = nests_over(
        value.shape, value.order, lambda body, at: body.store(whole.at(body, at), buffer, value.place(at))
    )
    value.buffer = buffer
    return nests


def _reduce(value: Value, temporaries: list[Buffer]) -> list[Nest]:
    assert value.reduction
    (operator, axes), (terms,) = value.reduction, value.operands
    order = sorted(range(len(terms.shape)), key=lambda axis: -terms.strides[axis])
    along_rows = [axis in axes for axis in order if terms.shape[axis] > 1][-1:] == [True]
    if along_rows:  # As for a batch norm: with the kept axes outermost, threads can share them.
        order.sort(key=lambda axis: axis in axes)
    long = math.prod(terms.shape[axis] for axis in axes) > (_LONG_ROW if along_rows else _LONG_SUM)
    kind = "f64" if long and operator == "sum" and value.kind == "f32" else value.kind
    total = value.buffer = _temporary(value, kind, temporaries)
    # A maximum that passes NaN on is not vectorised, so any NaN is summed beside it.
    nans = _temporary(value, kind, temporaries) if operator == "max" else None

    def begin(body: Body, at: Position) -> None:
        body.store(body.convert(0 if operator == "sum" else -math.inf, kind), total, value.place(at))
        if nans:
            body.store(body.convert(0, kind), nans, value.place(at))

    def update(body: Body, at: Position) -> None:
        place, term = value.place(at), body.convert(body.convert(terms.at(body, at), value.kind), kind)
        if nans:
            body.store(body.load(nans, place) + term.where(term.compare("ne", term), 0), nans, place)
        old = body.load(total, place)
        new = old + term if operator == "sum" else old.combine("arith.maximumf", "", term, " fastmath<nnan>")
        body.store(new, total, place)

    def end(body: Body, at: Position) -> None:
        assert nans
        nan = body.load(nans, place := value.place(at))
        body.store(nan.where(nan.compare("ne", nan), body.load(total, place)), total, place)

    nests = nests_over(value.shape, order, begin) + nests_over(terms.shape, order, update)
    return nests + (nests_over(value.shape, order, end) if nans else [])


def _module(
    arguments: list[Buffer], temporaries: list[Buffer], results: list[Buffer], nests: list[Nest]
) -> str:
    types = ", ".join(each.type for each in results)
    lines = [
        f"func.func @main({', '.join(f'{each.name}: {each.type}' for each in arguments)}) -> ({types}) {{"
    ]
    lines += [f"  {each.name} = memref.alloc() : {each.type}" for each in results + temporaries]
    for number, nest in enumerate(nests):
        lines += [re.sub(r"%v(?=\d)", f"%v{number}_", line) for line in nest.text()]
    lines.append(f"  return {', '.join(each.name for each in results)} : {types}" if results else "  return")
    return "\n".join([*lines, "}", ""])
