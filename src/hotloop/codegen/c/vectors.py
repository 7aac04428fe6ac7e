"""Turns the short loops over register tiles and SIMD accumulators into statements on vectors.

The compiler vectorises all other loops itself. These it tends to unroll first, and then to leave scalar.
"""

from dataclasses import replace

from hotloop.tree.affine import add, bound, coefficient, constant
from hotloop.tree.blocks import offset
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import Const, Expr, Load, Op, loads, mentioned, op
from hotloop.tree.nodes import Assign, Body, Loop, Node, Tree
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import storage, transform

_OPERATORS = ("+", "-", "*", "/", "neg", "muladd")
_SMALLEST_BYTES, _MOST_VECTORS = 16, 8


class _Scalar(Exception):
    pass


def vectorized(tree: Tree, body: Body, vector_bytes: int) -> Body:
    def change(node: Node) -> Body:
        try:
            return _statements(tree, node, vector_bytes) if isinstance(node, Loop) else (node,)
        except _Scalar:
            return (node,)

    return transform(body, change)


def _statements(tree: Tree, loop: Loop, vector_bytes: int) -> Body:
    statements = [node for node in loop.body if isinstance(node, Assign) and not node.atomic]
    first, stop = constant(loop.start), constant(loop.stop)
    if first is None or stop is None or loop.step != 1 or loop.parallel or loop.private:
        raise _Scalar
    targets = {storage(tree, node.target.array): node.target for node in statements}
    dtype, *others = {tree.arrays[name].dtype for name in targets} or {""}
    if len(statements) != len(loop.body) or others or dtype not in ("float32", "float64"):
        raise _Scalar
    # No iteration depends on another if each array that is written is touched at one element only.
    touched = (load for node in statements for part in (node.target, node.value) for load in loads(part))
    if any(targets.get(storage(tree, load.array), load) != load for load in touched):
        raise _Scalar
    if not any(tree.arrays[name].role == "temporary" and not tree.arrays[name].layout for name in targets):
        raise _Scalar
    count = stop - first
    lanes = min(vector_bytes // itemsize(dtype), count & -count)
    if lanes * itemsize(dtype) < _SMALLEST_BYTES or not 0 < count <= lanes * _MOST_VECTORS:
        raise _Scalar

    def element(load: Load, at: int) -> Load:
        array = tree.arrays[load.array]
        if not load.index or not coefficient(load.index[-1], loop.var) == 1 == coefficient(
            offset(load.index, array), loop.var
        ):
            raise _Scalar
        *outer, last = (add(bound(index, {loop.var: Const(at)}), 0) for index in load.index)
        return Load(load.array, (*outer, op("ramp", last, Const(lanes))))

    def value(expr: Expr, at: int) -> Expr:
        if dtype_of(expr, tree) != dtype:
            raise _Scalar
        if loop.var not in mentioned(expr):
            return op("broadcast", expr, Const(lanes))
        if isinstance(expr, Op) and expr.op in _OPERATORS:
            return Op(expr.op, tuple(value(arg, at) for arg in expr.args))
        if isinstance(expr, Load):
            return element(expr, at)
        raise _Scalar

    return tuple(
        replace(node, target=element(node.target, at), value=value(node.value, at))
        for at in range(first, stop, lanes)
        for node in statements
    )
