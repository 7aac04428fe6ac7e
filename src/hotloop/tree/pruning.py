"""Removes the code that cannot run at known sizes, such as a remainder loop where nothing remains."""

import operator
from collections.abc import Mapping

from hotloop.tree.affine import evaluate
from hotloop.tree.expr import Expr, Op
from hotloop.tree.nodes import Body, If, Let, Loop, Node
from hotloop.tree.walk import transform, walk

_TESTS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq,
    "!=": operator.ne,
}  # fmt: skip


def prune(body: Body, values: Mapping[str, int]) -> Body:
    """`values` are of symbols that the body never sets."""

    def live(node: Node) -> Body:
        kept: Body = (node,)
        dropped: Body = ()
        if isinstance(node, If) and (holds := truth(node.condition, values)) is not None:
            kept, dropped = (node.body, node.orelse) if holds else (node.orelse, node.body)
        elif isinstance(node, Loop):
            runs = truth(Op("<" if node.step > 0 else ">", (node.start, node.stop)), values)
            if runs is False:
                kept, dropped = (), node.body
        # A symbol that nothing sets would become an argument.
        return (node,) if any(isinstance(inner, Let) for inner, _ in walk(dropped)) else kept

    return transform(body, live)


def truth(condition: Expr, values: Mapping[str, int]) -> bool | None:
    """None unless `values` decide the condition."""
    if not isinstance(condition, Op):
        return None
    if condition.op == "and":
        parts = [truth(part, values) for part in condition.args]
        return False if False in parts else None if None in parts else True
    if condition.op not in _TESTS:
        return None
    # Beyond 32 bits an operation may wrap, which `evaluate` does not.
    sides = [n for side in condition.args if (n := evaluate(side, values)) is not None and abs(n) < 2**31]
    return _TESTS[condition.op](*sides) if len(sides) == 2 else None
