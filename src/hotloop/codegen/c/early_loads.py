"""Loads the operands of a choice before its test, where they are in bounds either way.

The compiler then needs no masked loads for SIMD. They are slower, and GCC gets some of them wrong.
"""

from dataclasses import replace

from hotloop.tree.affine import constant, sub
from hotloop.tree.bounds import is_below
from hotloop.tree.expr import Expr, Load, certain_loads, loads, rewrite
from hotloop.tree.nodes import Array, Assign, Body, Loop, Node, Tree
from hotloop.tree.types import lanes_of
from hotloop.tree.walk import Namer, children, declared, expressions, loops, map_bodies


def with_early_loads(tree: Tree, groups: list[Body]) -> tuple[Tree, list[Body]]:
    arrays, fresh = dict(tree.arrays), Namer(declared(replace(tree, body=sum(groups, ()))))

    def statement(node: Assign, around: Body, private: list[str]) -> Body:
        certain = set(certain_loads(node.value))
        lazy = (each for each in dict.fromkeys(loads(node.value)) if each.index and each not in certain)
        early: dict[Expr, Load] = {}
        for load in (each for each in lazy if not node.atomic and _is_safe(tree, each, node, around)):
            private.append(name := fresh("early"))
            arrays[name], early[load] = Array(arrays[load.array].dtype, ()), Load(name)
        if not early:
            return (node,)
        value = rewrite(node.value, lambda part: early.get(part, part))
        before = (Assign(own, load, line=node.line) for load, own in early.items())
        return (*before, replace(node, value=value))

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

    return lanes_of(load) == 1 and all(
        any(follows(*axis, *other) for other in inside) or is_below(tree, around, *axis)
        for axis in zip(load.index, tree.arrays[load.array].shape, strict=True)
    )
