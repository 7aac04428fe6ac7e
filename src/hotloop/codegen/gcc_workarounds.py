"""The loops that GCC is known to compile wrongly. Both code generators build around them."""

import math
from collections import Counter
from collections.abc import Container, Iterator
from itertools import product

from hotloop.codegen.vector_math import called
from hotloop.tree.affine import coefficient, constant, sub
from hotloop.tree.blocks import offset
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import (
    ZERO,
    Expr,
    Op,
    certain_loads,
    is_cast,
    loads,
    mentioned,
    operands,
    subexpressions,
    substitute,
    uncast,
)
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Node, Tree
from hotloop.tree.reductions import accumulations
from hotloop.tree.walk import accesses, children, expressions, loops, read, walk, written

KEEP_BRANCHES = '#pragma GCC optimize("no-tree-loop-if-convert")\n'
KEEP_SCALAR = '#pragma GCC optimize("no-tree-loop-vectorize")\n'
KEEP_COPIES = '#pragma GCC optimize("no-tree-loop-distribute-patterns")\n'
PRAGMAS = (KEEP_BRANCHES, KEEP_SCALAR, KEEP_COPIES)
_NO_GATHER = '#if defined(__x86_64__) && !defined(__clang__)\n#pragma GCC target("tune=generic")\n#endif\n'

_UNROLLED_TRIPS = 17


def masks_wrongly(body: Body) -> bool:
    """Whether a branch touches an array in a loop that GCC unrolls before it vectorises the loop around.

    With AVX2 or AVX-512, GCC 12.2 and 13.4 then mix up the masks of the copies.
    """
    for node, around in _scalar_nodes(body):
        nest = [outer for outer in around if isinstance(outer, Loop)]
        if len(nest) < 2 or not _is_unrolled(*nest):
            continue
        if isinstance(around[-1], If) and any(load.index for load, _ in accesses(node)):
            return True
        if isinstance(node, Assign) and _may_keep(node, children(around[-1])):
            return True
    return False


def masks_groups(tree: Tree, body: Body) -> bool:
    """Whether a loop may load neighbouring elements as a group, each under its own condition.

    It is the fault of `masks_wrongly`, for a condition inside an expression or copies that are written out.
    """
    for node, around in _scalar_nodes(body):
        nest = [outer for outer in around if isinstance(outer, Loop)]
        if not nest:
            continue
        found = {load for load, _ in accesses(node) if load.index}
        if not isinstance(around[-1], If):
            found -= {load for part in expressions(node) for load in certain_loads(part)}
        if isinstance(node, Assign) and _may_keep(node, children(around[-1])):
            found.add(node.target)
        if found and len(nest) > 1 and _is_unrolled(*nest):
            return True
        for load in found:
            array = tree.arrays[load.array]
            stride = (coefficient(offset(load.index, array), nest[-1].var) or 0) * nest[-1].step
            if abs(stride) > 1 or (stride and kind(array.dtype) == "c"):
                return True
    return False


def _may_keep(node: Assign, siblings: Body) -> bool:
    """Whether it may store what is there already, even through scalars. GCC makes that a masked store."""
    if not node.target.index:
        return False
    scalars: dict[Expr, Expr] = {
        each.target: each.value for each in siblings if isinstance(each, Assign) and not each.target.index
    }
    waiting, seen = [node.value], set[Expr]()
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            is_choice = isinstance(value, Op) and value.op in ("if", "where")
            waiting += operands(value)[1:] if is_choice else [scalars.get(value, value)]
    return node.target in seen and any(isinstance(each, Op) and each.op in ("if", "where") for each in seen)


def _scalar_nodes(body: Body) -> Iterator[tuple[Node, Body]]:
    """GCC vectorises no loop around a statement that is on vectors already."""
    return ((n, around) for n, around in walk(body) if not (isinstance(n, Call) and n.kind == "Vectors"))


def _is_unrolled(*nest: Loop) -> bool:
    """Of the last loop. A tile counts too, since GCC may find that it is never cut short.

    GCC knows the variable of a loop with one trip, and that a start is seldom negative.
    """
    known: dict[str, Expr] = {}
    for loop in nest:
        start, stops = substitute(loop.start, known), [substitute(each, known) for each in _ends(loop.stop)]
        starts = (start, ZERO) if loop.step > 0 and constant(start) is None else (start,)
        lengths = (constant(sub(stop, each)) for stop in stops for each in starts)
        trips = min((length / loop.step for length in lengths if length is not None), default=math.inf)
        known |= {loop.var: start} if trips <= 1 else {}
    return trips <= _UNROLLED_TRIPS


def _ends(stop: Expr) -> list[Expr]:
    """The bound itself, or each of those that it is the least of."""
    if isinstance(stop, Op) and stop.op == "min":
        return [end for arg in stop.args for end in _ends(arg)]
    if isinstance(stop, Op) and stop.op == "+":
        return [Op("+", ends) for ends in product(*map(_ends, stop.args))]
    return [stop]


def reorders_wrongly(body: Body) -> bool:
    """Whether a loop's statements update neighbouring elements that its next iteration updates again.

    GCC 12.2 takes `t[i]`, `t[i + 1]`, `t[i - 2]` and `t[i - 1]` with a step of 2 for one group of stores.
    """
    return any(_overlaps(loop) for loop in loops(body) if not loops(loop.body))


def _overlaps(loop: Loop) -> bool:
    stores = {node.target for node, _ in walk(loop.body) if isinstance(node, Assign) and node.target.index}
    for first in stores:
        stride = (coefficient(first.index[-1], loop.var) or 0) * loop.step
        for other in stores if abs(stride) > 1 else ():
            if (other.array, other.index[:-1]) == (first.array, first.index[:-1]):
                distance = constant(sub(other.index[-1], first.index[-1]))
                if distance and distance % stride == 0:
                    return True
    return False


def sums_wrongly(body: Body) -> bool:
    """Whether a loop has several signed totals that it updates in another type, as C does for int8 and int16.

    GCC 12.2 loses terms when it puts such totals into one vector.
    """
    totals: Counter[int] = Counter()
    for node, around in walk(body):
        if not (isinstance(node, Assign) and is_cast(node.value) and node.value.op.startswith("int")):
            continue
        if node.target not in loads(node.value):
            continue
        copies, moving = 1, set().union(*map(mentioned, node.target.index))
        for loop in (outer for outer in reversed(around) if isinstance(outer, Loop)):
            if loop.var not in moving:
                totals[id(loop)] += copies
            if not _is_unrolled(loop):
                break
            copies += loop.var in moving
    return any(count > 1 for count in totals.values())


def copies_wrongly(body: Body) -> bool:
    """Whether a loop copies elements into an array that another of its statements reads.

    GCC 12.2 turns such statements into calls of `memcpy`, and can put those in the wrong order.
    """
    for loop in (each for each in loops(body) if not loops(each.body)):
        stores = [node for node, _ in walk(loop.body) if isinstance(node, Assign) and node.target.index]
        copies = (node for node in stores if not isinstance(uncast(node.value), Op))
        if stores[1:] and any(node.target.array in read(loop.body) for node in copies):
            return True
    return False


def may_gather(body: Body) -> bool:
    """Whether a loop loads elements that are not evenly spaced, for which GCC may use a gather instruction.

    When registers run short, GCC 12.2 can hand that instruction its indices in place of its mask.
    """
    for node, around in _scalar_nodes(body):
        nest = [outer for outer in around if isinstance(outer, Loop)]
        while len(nest) > 1 and _is_unrolled(*nest) and not _is_uneven(node, nest[-1]):
            nest.pop()
        if nest and _is_uneven(node, nest[-1]):
            return True
    return False


def _is_uneven(node: Node, loop: Loop) -> bool:
    if not (indices := [index for part in expressions(node) for load in loads(part) for index in load.index]):
        return False
    known: dict[str, Expr] = {}
    for let in (each for each in loop.body if isinstance(each, Let)):
        known[let.name] = substitute(let.value, known)
    changing = written(loop.body)
    return any(
        coefficient(index, loop.var) is None or not changing.isdisjoint(mentioned(index))
        for index in (substitute(each, known) for each in indices)
    )


def held_products(tree: Tree) -> set[Expr]:
    """The elements that are given a product, other than the totals of reductions."""
    statements = (node for node, _ in walk(tree.body) if isinstance(node, Assign))
    found: set[Expr] = {node.target for node in statements if _is_product(node.value, ())}
    return found - {node.target for node in accumulations(tree)}


def _is_product(expr: Expr, held: Container[Expr]) -> bool:
    if _is_negated(expr):
        return _is_product(operands(expr)[0], held)
    return expr.op in ("*", "**") if isinstance(expr, Op) else expr in held


def _is_negated(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.op == "neg"


def fused_operands(expr: Op, dtype: str, held: Container[Expr]) -> list[bool]:
    """For each operand, whether it is a product from which the other is subtracted.

    GCC 12.2 fuses the two whatever its flags say, where the neighbouring lane has a sum.
    """
    if expr.op not in ("+", "-") or dtype not in ("float32", "float64") or len(expr.args) != 2:
        return [False] * len(expr.args)
    is_subtracted = _is_negated(expr.args[0]), _is_negated(expr.args[1]) != (expr.op == "-")
    return [is_subtracted[1 - n] and _is_product(arg, held) for n, arg in enumerate(expr.args)]


def avoided(body: Body, tree: Tree | None = None) -> list[str]:
    """GCC's passes that must not run on this code. With its `tree`, it is hotloop's own C."""
    masks = masks_wrongly(body) or (tree is not None and masks_groups(tree, body))
    scalar = reorders_wrongly(body) or sums_wrongly(body)
    return (
        ["tree-loop-if-convert"] * masks
        + ["tree-loop-vectorize"] * scalar
        + ["tree-loop-distribute-patterns"] * copies_wrongly(body)
    )


def hinders_simd(tree: Tree, body: Body) -> list[str]:
    """GCC's passes that move a maths function, or a load, under a condition, where it stays scalar."""
    values = (node.value for node, _ in walk(body) if isinstance(node, Assign))
    choices = sum(isinstance(p, Op) and p.op == "where" for value in values for p in subexpressions(value))
    has_calls = tree.vector_math and bool(called(body))
    return ["tree-sink"] * (choices > 0 or has_calls) + ["thread-jumps", "tree-pre"] * (
        choices > 1 or has_calls
    )


def pragmas(body: Body) -> str:
    passes = "".join(f'#pragma GCC optimize("no-{name}")\n' for name in avoided(body))
    return passes + _NO_GATHER * may_gather(body)
