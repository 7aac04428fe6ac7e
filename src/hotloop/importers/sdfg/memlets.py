"""The blocks of arrays that memlets name, seen through any views."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from dace import SDFGState, data, nodes, subsets
from dace.sdfg.utils import get_view_edge

from hotloop.importers.sdfg.scope import Scope
from hotloop.tree.affine import add, evaluate, mul
from hotloop.tree.blocks import element_at, offset, position
from hotloop.tree.expr import ONE, ZERO, Expr, Load, Op, UnsupportedError, mentioned, op, subexpressions
from hotloop.tree.nodes import Array
from hotloop.tree.sizes import strides

_PERIODIC = ("+", "-", "*", "neg", "/", "ceil_div")
_SAMPLES = 64
"""Enough to tell a slice from a reshape, whose extents and strides differ at nearly every size."""


@dataclass(frozen=True)
class Block:
    element: Load
    """The element at `_d0`, `_d1`, ..."""
    shape: tuple[Expr, ...]

    @property
    def first(self) -> Load:
        return element_at(self.element, (ZERO,) * len(self.shape))

    def squeezed(self) -> "Block":
        shape = tuple(size for size in self.shape if size != ONE)
        axes = iter(position(len(shape)))
        return Block(element_at(self.element, [ZERO if n == ONE else next(axes) for n in self.shape]), shape)


def block(scope: Scope, state: SDFGState, node: nodes.AccessNode, subset: Any) -> Block:
    """The part `subset` (None: all) of the container behind an access node."""
    descriptor = scope.sdfg.arrays[node.data]
    if subset is None:
        subset = subsets.Range.from_array(descriptor)
    if not isinstance(subset, subsets.Range) or len(subset) != len(descriptor.shape) or node.setzero:
        raise UnsupportedError(f"access {node.data}[{subset}]")
    element = whole(scope, state, node)
    if isinstance(descriptor, data.Scalar):
        return Block(element, ())
    index, shape = [], []
    for axis, (begin, end, step) in zip(position(len(subset)), subset.ndrange(), strict=True):
        index.append(add(scope.index(begin), mul(axis, scope.index(step))))
        size = add(scope.index(end - begin), ONE)
        if step != 1:
            size = add(op("/", scope.index(end - begin), scope.index(step)), ONE)
        shape.append(size)
    return Block(element_at(element, index), tuple(shape))


def edge_block(scope: Scope, state: SDFGState, edge: Any, written: bool) -> Block:
    """What a code node writes through an outgoing edge, or reads through an incoming one."""
    path = state.memlet_path(edge)
    node = path[-1].dst if written else path[0].src
    if not isinstance(node, nodes.AccessNode):
        # An edge from one tasklet to the next has no access node.
        node = nodes.AccessNode(edge.data.data)
        scope.tables.maps[scope.container(node.data).array].add(scope.parallel)
    return block(scope, state, node, end_subset(edge, node))


def end_subset(edge: Any, node: nodes.AccessNode) -> Any:
    return edge.data.subset if edge.data.data == node.data else edge.data.other_subset


def whole(scope: Scope, state: SDFGState, node: nodes.AccessNode) -> Load:
    descriptor = scope.sdfg.arrays[node.data]
    if not isinstance(descriptor, data.View):
        return scope.container(node.data)
    edge = get_view_edge(state, node)
    if edge is None:
        raise UnsupportedError(f"view {node.data} of nothing")
    path = state.memlet_path(edge)
    viewed = path[0].src if edge.dst is node else path[-1].dst
    return _view(scope, scope.describe(descriptor), block(scope, state, viewed, end_subset(edge, viewed)))


def _view(scope: Scope, view: Array, viewed: Block) -> Load:
    """A slice is resolved to its base by matching strides; a true reshape becomes an alias."""
    base = scope.tables.arrays[viewed.element.array]
    if base.dtype != view.dtype:
        raise UnsupportedError("a view of another type")
    rank = len(viewed.shape)
    origin = offset(viewed.first.index, base)
    free = {}
    for axis in range(rank):
        moved = element_at(viewed.element, [ONE if other == axis else ZERO for other in range(rank)])
        steps = [add(a, op("neg", b)) for a, b in zip(moved.index, viewed.first.index, strict=True)]
        free[axis] = viewed.shape[axis], offset(steps, base)
    index: list[Expr] = [ZERO] * rank
    for name, size, stride in zip(position(len(view.shape)), view.shape, strides(view), strict=True):
        fitting = (
            axis for axis, found in free.items() if _agree(found[0], size) and _agree(found[1], stride)
        )
        match = next(fitting, None)
        if match is not None:
            index[match] = name
            del free[match]
        elif size != ONE:
            break
    else:
        return element_at(viewed.element, index)
    return reshaped(scope, viewed.element.array, view, origin)


def _agree(first: Expr, second: Expr) -> bool:
    """A slice with a step has its extent in one form in the view and in another in the memlet."""
    if first == second:
        return True
    symbols, rng = sorted(mentioned(first) | mentioned(second)), Random(0)
    samples = ({name: rng.randrange(1000, 100_000) for name in symbols} for _ in range(_SAMPLES))
    plain = all(p.op in _PERIODIC for e in (first, second) for p in subexpressions(e) if isinstance(p, Op))
    return plain and all(evaluate(first, at) == (evaluate(second, at) or math.nan) for at in samples)


def reshaped(scope: Scope, name: str, view: Array, origin: Expr) -> Load:
    """The element of `view`, laid over the memory of the array `name` from `origin` on."""
    arrays = scope.tables.arrays
    base = arrays[name].base or name
    index = position(len(view.shape))
    if origin != ZERO:
        last = offset([add(size, -1) for size in arrays[base].shape], arrays[base])
        index, view = (add(origin, offset(index, view)),), Array(view.dtype, (add(last, 1),))
    alias = replace(view, role="alias", base=base)
    known = next((key for key, array in arrays.items() if array == alias), None)
    return Load(known or scope.declare(f"{base}_view", alias), index)


def like(scope: Scope, target: Block, shape: tuple[Expr, ...]) -> Load:
    """The element of `target` that a row-major copy pairs with position `_d0`, ... of a block of `shape`."""
    if target.shape == shape:
        return target.element
    array = scope.tables.arrays[target.element.array]
    dense = Array(array.dtype, shape)
    if array.strides is None and target == Block(
        Load(target.element.array, position(len(array.shape))), array.shape
    ):
        return reshaped(scope, target.element.array, dense, ZERO)
    flat = offset(position(len(shape)), dense)
    steps = strides(Array(array.dtype, target.shape))
    index = [op("%", op("/", flat, step), size) for step, size in zip(steps, target.shape, strict=True)]
    return element_at(target.element, index)
