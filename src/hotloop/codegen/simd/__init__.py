"""Turns short loops into code on vectors, for both code generators.

These are the loops that a schedule marks as `simd`, and those over register tiles and accumulators. The
compiler tends to unroll them first, and then to leave them scalar. It vectorises all other loops itself, and
also gets those of these that have no vector form.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from hotloop.codegen.simd.alignment import peeled
from hotloop.codegen.simd.lanes import Lanes, gathered
from hotloop.codegen.simd.macros import Macros
from hotloop.codegen.simd.values import Arithmetic
from hotloop.tree.affine import add, constant
from hotloop.tree.dependences import can_be_private
from hotloop.tree.dtypes import component, itemsize, kind
from hotloop.tree.expr import (
    ZERO,
    Expr,
    Load,
    Name,
    Op,
    UnsupportedError,
    loads,
    mentioned,
    subexpressions,
)
from hotloop.tree.nodes import Array, Assign, Body, Call, Loop, Node, Tree
from hotloop.tree.operators import FUNCTIONS, LAZY
from hotloop.tree.routines import Vectors
from hotloop.tree.sizes import statement_cost
from hotloop.tree.speculation import is_harmless, sure_loads
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import Namer, declared, map_bodies, storage, written

_SMALLEST_BYTES, _MOST_VECTORS = 16, 16


def vectorized(tree: Tree, vector_bytes: int) -> tuple[Tree, list[Body]]:
    """The tree, and what has become of each of its top-level statements."""
    tree, pieces = peeled(tree, vector_bytes)
    arrays, fresh = dict(tree.arrays), Namer(declared(tree))
    tree = replace(tree, arrays=arrays)

    def change(node: Node, around: Body, private: list[str]) -> Body:
        """`private` collects the new scalars, for the nearest loop around them."""
        if not isinstance(node, Loop):
            return (map_bodies(node, lambda body: visit(body, (*around, node), private)),)
        before: dict[Expr, Assign] = {}

        def staged(value: Expr) -> Load:
            if value not in before:
                arrays[name := fresh("shared")] = Array(dtype_of(value, tree), ())
                before[value] = Assign(Load(name), value)
            return before[value].target

        try:
            call = _call(tree, node, around, vector_bytes, staged)
        except UnsupportedError:
            body = visit(node.body, (*around, node), own := list[str]())
            return (replace(node, body=body, private=(*node.private, *own)),)
        private += (each.target.array for each in before.values())
        return (*before.values(), call)

    def visit(body: Body, around: Body, private: list[str]) -> Body:
        return tuple(new for node in body for new in change(node, around, private))

    groups = [visit(piece, (), []) for piece in pieces]
    return replace(tree, body=sum(groups, ())), groups


def _call(tree: Tree, loop: Loop, around: Body, vector_bytes: int, staged: Callable[[Expr], Load]) -> Call:
    statements = [node for node in loop.body if isinstance(node, Assign) and not node.atomic]
    count = constant(loop.stop) or 0
    is_short = (loop.start, loop.step) == (ZERO, 1) and count > 1 and not loop.parallel
    _require(is_short and statements and len(statements) == len(loop.body))
    arrays = [tree.arrays[node.target.array] for node in statements]
    _require(loop.simd or any(each.role == "temporary" and each.shape and not each.layout for each in arrays))
    varying = written(loop.body) | {loop.var}
    values = [part for node in statements for part in (node.target, *_varying(node.value, varying))]
    dtypes = {component(dtype_of(part, tree)) for part in values}
    sizes = {itemsize(dtype) for dtype in dtypes - {"bool"}} or {4}
    _require(not dtypes & {"float16", "bfloat16"})
    lanes = min(vector_bytes // max(sizes), count & -count)
    _require(lanes * max(sizes) >= _SMALLEST_BYTES and count <= lanes * _MOST_VECTORS)
    has_calls = any(isinstance(part, Op) and part.op in FUNCTIONS and part.op != "sqrt" for part in values)
    _require(loop.simd or (len(sizes) == 1 and not has_calls and "f" in map(kind, dtypes)))
    # Both sides of every choice are computed.
    choices = (p for n in statements for p in subexpressions(n.value) if isinstance(p, Op) and p.op in LAZY)
    sure, sides = sure_loads(loop.body), {side for choice in choices for side in choice.args[1:]}
    _require(_is_independent(tree, statements, loop))
    _require(all(is_harmless(tree, (*around, loop), side, sure) for side in sides))
    scalars = {node.target.array for node in statements if not node.target.index and gathered(node) is None}
    _require(all(name in loop.private or can_be_private(tree, around, loop, name) for name in scalars))
    _require(set(loop.private) & varying <= scalars)

    arithmetic = Arithmetic(Macros(lanes), f"int{8 * max(sizes)}", tree.vector_math)
    (writer := Lanes(tree, loop, scalars, arithmetic, staged)).write()
    cost = count * sum(statement_cost(node.value) for node in statements)
    routine = Vectors(tuple(arithmetic.lines), tuple(arithmetic.macros.definitions.items()), cost)
    return Call("Vectors", writer.operands, routine, line=statements[0].line)


def _require(condition: object) -> None:
    if not condition:
        raise UnsupportedError("it has no vector form")


def _varying(value: Expr, names: set[str]) -> Iterator[Expr]:
    """The parts that differ between lanes, but for indices."""
    if mentioned(value) & names:
        yield value
        for arg in value.args if isinstance(value, Op) else ():
            yield from _varying(arg, names)


def _is_independent(tree: Tree, statements: list[Assign], loop: Loop) -> bool:
    """No iteration depends on another if each array that is written is touched at one element only.

    It may also be read beyond all that the loop writes, as where one half of the lanes is added to the other.
    """
    targets = {storage(tree, node.target.array): node.target for node in statements}

    def is_apart(load: Load) -> bool:
        target = targets.get(storage(tree, load.array), load)
        beyond = Load(target.array, (add(Name(loop.var), loop.stop),))
        return load == target or (load == beyond and target.index == (Name(loop.var),))

    return all(node.target == targets[storage(tree, node.target.array)] for node in statements) and all(
        is_apart(load) for node in statements for part in (node.target, node.value) for load in loads(part)
    )
