"""Evaluates loads and maths functions before the test that chooses between them, where that is safe.

GCC calls no SIMD function under a condition. Masked loads are slower than plain ones, and it gets some wrong.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from hotloop.codegen.vector_math import SINCE_GLIBC
from hotloop.tree.affine import constant, sub
from hotloop.tree.bounds import is_below
from hotloop.tree.expr import Expr, Load, Op, certain_loads, loads, operands, rewrite, subexpressions
from hotloop.tree.nodes import Array, Assign, Body, Loop, Node, Tree
from hotloop.tree.operators import LAZY, OPERATORS
from hotloop.tree.types import Declared, dtype_of, is_integer
from hotloop.tree.walk import Namer, children, declared, expressions, loops, map_bodies


def with_early_loads(tree: Tree, groups: list[Body]) -> tuple[Tree, list[Body]]:
    arrays, fresh = dict(tree.arrays), Namer(declared(replace(tree, body=sum(groups, ()))))

    def statement(node: Assign, around: Body, private: list[str]) -> Body:
        before: dict[Expr, Assign] = {}

        def hoisted(value: Expr, parts: Iterable[Expr]) -> Expr:
            for part in parts:
                private.append(name := fresh("early"))
                arrays[name] = Array(dtype_of(part, Declared(arrays, tree.symbols)), ())
                before[part] = Assign(Load(name), part, line=node.line)
            return rewrite(value, lambda part: before[part].target if part in before else part)

        if node.atomic:
            return (node,)
        lazy = (each for each in _lazy(node.value) if isinstance(each, Load) and each.index)
        value = hoisted(node.value, [each for each in lazy if _is_safe(tree, each, node, around)])
        while tree.vector_math and (calls := _harmless_calls(value, Declared(arrays, tree.symbols))):
            value = hoisted(value, calls)
        return (*before.values(), replace(node, value=value)) if before else (node,)

    def visit(body: Body, around: Body, private: list[str] | None) -> Body:
        """`private` collects the new variables of the innermost loop, if this is inside one."""
        result: list[Node] = []
        for node in body:
            inside = (*around, node)
            if isinstance(node, Assign):
                result += (node,) if private is None else statement(node, around, private)
            elif isinstance(node, Loop) and not loops(node.body):
                new = visit(node.body, inside, own := list[str]())
                result.append(replace(node, body=new, private=(*node.private, *own)) if own else node)
            else:
                result.append(map_bodies(node, lambda each, path=inside: visit(each, path, private)))  # type: ignore[misc]
        return tuple(result)

    groups = [visit(group, (), None) for group in groups]
    return replace(tree, arrays=arrays), groups


def _certain(expr: Expr) -> Iterator[Expr]:
    yield expr
    for part in operands(expr)[: 1 if isinstance(expr, Op) and expr.op in LAZY else None]:
        yield from _certain(part)


def _lazy(value: Expr) -> list[Expr]:
    """The parts that a test may skip."""
    certain = set(_certain(value))
    return [part for part in dict.fromkeys(subexpressions(value)) if part not in certain]


def _harmless_calls(value: Expr, tables: Declared) -> list[Expr]:
    """The innermost SIMD functions under a condition, unless that keeps an operand from trapping."""
    lazy = _lazy(value)
    calls = [part for part in lazy if isinstance(part, Op) and part.op in SINCE_GLIBC]

    def is_in_the_way(part: Expr) -> bool:
        traps = isinstance(part, Op) and OPERATORS[part.op].traps and is_integer(part, tables)
        return part in calls or (part in lazy and (traps or (isinstance(part, Load) and bool(part.index))))

    return [
        call
        for call in calls
        if not any(is_in_the_way(p) for arg in operands(call) for p in subexpressions(arg))
    ]


def _is_safe(tree: Tree, load: Load, node: Assign, around: Body) -> bool:
    """Mostly another access, which every iteration makes, shows that. The loops' bounds take longer."""
    loop = around[-1]
    is_plain = isinstance(loop, Loop) and all(isinstance(each, Assign) for each in loop.body)
    statements = children(loop) if is_plain else (node,)
    certain = {each for one in statements for part in expressions(one) for each in certain_loads(part)}
    inside = {
        axis
        for each in certain
        for axis in zip(each.index, tree.arrays[each.array].shape, strict=True)
        if not loads(axis[0])
    }

    def follows(index: Expr, size: Expr, other: Expr, other_size: Expr) -> bool:
        shift, room = constant(sub(index, other)), constant(sub(size, other_size))
        return shift is not None and room is not None and 0 <= shift <= room

    return all(
        any(follows(*axis, *other) for other in inside) or is_below(tree, around, *axis)
        for axis in zip(load.index, tree.arrays[load.array].shape, strict=True)
    )
