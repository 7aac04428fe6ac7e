"""Keeps a loop of Python's `min` or `max` in order where it could meet both 0.0 and -0.0.

These give the first of equal values, so the sign of the result would otherwise follow the schedule.
"""

import math
from dataclasses import replace

from hotloop.tree.dtypes import kind
from hotloop.tree.expr import Const, Expr, Load, Op, is_cast, op, rewrite
from hotloop.tree.nodes import Assign, Body, Call, Node, Tree
from hotloop.tree.reductions import update_operator
from hotloop.tree.types import dtype_of, value_of
from hotloop.tree.walk import storage, transform, walk, written

_BEATS = {"minimum": "<", "maximum": ">"}
_WORST = {"minimum": math.inf, "maximum": -math.inf}


def with_ordered_ties(tree: Tree) -> Tree:
    def in_order(part: Expr) -> Expr:
        match part:
            case Op("minimum" | "maximum" as name, (Op("if", (test, worst, y)), x)):
                skips_nan = test == op("!=", y, y) and value_of(worst) == _WORST[name]
                if skips_nan and not _is_safe(y, safe, tree):
                    return op("if", op(_BEATS[name], y, x), y, x)
        return part

    def change(node: Node) -> Body:
        if isinstance(node, Assign) and update_operator(tree, node) in _BEATS:
            return (replace(node, value=rewrite(node.value, in_order)),)
        return (node,)

    if not any(update_operator(tree, node) in _BEATS for node, _ in walk(tree.body)):
        return tree
    safe = _safe_arrays(tree)
    return replace(tree, body=transform(tree.body, change))


def _safe_arrays(tree: Tree) -> set[str]:
    """The temporaries that never hold -0.0."""
    nodes = [node for node, _ in walk(tree.body)]
    stores = [node for node in nodes if isinstance(node, Assign)]
    safe = {name for name, array in tree.arrays.items() if array.role == "temporary"}
    safe -= {storage(tree, name) for name in written(tuple(n for n in nodes if isinstance(n, Call)))}
    while lost := safe & {storage(tree, n.target.array) for n in stores if not _is_safe(n.value, safe, tree)}:
        safe -= lost
    return safe


def _is_safe(value: Expr, safe: set[str], tree: Tree) -> bool:
    """Whether it cannot be -0.0."""
    dtype = dtype_of(value, tree)
    if kind(dtype) != "f":
        return kind(dtype) != "c"
    if (known := value_of(value)) is not None:
        return repr(float(known)) != "-0.0"
    match value:
        case Load(name):
            return name in safe
        case Op("abs" | "exp" | "hypot") | Op("**", (_, Const(2))):
            return True
        case Op("*", (a, b)):
            return a == b
        case Op("+", args):
            return any(_is_safe(arg, safe, tree) for arg in args)
        case Op("-" | "sqrt", (first, *_)):
            return _is_safe(first, safe, tree)
        case Op("if" | "where", (_, *args)) | Op("minimum" | "maximum", args):
            return all(_is_safe(arg, safe, tree) for arg in args)
    # A narrower type could round a small negative number to -0.0.
    return is_cast(value) and dtype == "float64" and _is_safe(value.args[0], safe, tree)
