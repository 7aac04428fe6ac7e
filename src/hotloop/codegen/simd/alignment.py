"""Writes out the loops whose stores a schedule wants aligned, or streamed past the caches."""

from dataclasses import replace

from hotloop.tree.affine import add, bound, coefficient, sub
from hotloop.tree.blocks import offset, position
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, loads, mentioned, op
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Let, Loop, Node, Operand, Tree
from hotloop.tree.routines import Vectors
from hotloop.tree.walk import Namer, bind, declared, first_store, map_bodies, written

_LINE_BYTES = 64
_FENCE = "#ifdef __SSE2__\n#define hl_fence() __builtin_ia32_sfence()\n#else\n#define hl_fence()\n#endif"


def peeled(tree: Tree, vector_bytes: int) -> tuple[Tree, list[Body]]:
    """The tree, and what has become of each top-level statement. Only `simd` loops are then marked."""
    arrays, symbols, fresh = dict(tree.arrays), dict(tree.symbols), Namer(declared(tree))

    def change(node: Node, private: list[str]) -> Body:
        if not isinstance(node, Loop):
            return (map_bodies(node, lambda body: visit(body, private)),)
        if not _can_peel(tree, node):
            body = visit(node.body, own := list[str]())
            return (replace(node, body=body, private=(*node.private, *own), stores=""),)
        lead, middle = Load(fresh("lead")), Name(fresh("aligned"))
        arrays[lead.array], symbols[middle.id] = Array("int64", ()), "int64"
        private += (lead.array, middle.id, *node.private)
        return _parts(tree, replace(node, private=()), lead, middle, vector_bytes, fresh)

    def visit(body: Body, private: list[str]) -> Body:
        return tuple(new for node in body for new in change(node, private))

    groups = [change(node, []) for node in tree.body]
    return replace(tree, body=sum(groups, ()), arrays=arrays, symbols=symbols), groups


def _can_peel(tree: Tree, loop: Loop) -> bool:
    """Later actions may have changed a loop since it was marked."""
    if not loop.stores or loop.step != 1 or loop.parallel or not (target := first_store(loop)):
        return False
    is_plain = all(isinstance(node, Assign) for node in loop.body) and loads(target) == [target]
    steps = (
        coefficient(each, loop.var)
        for each in (target.index[-1], offset(target.index, tree.arrays[target.array]))
    )
    return is_plain and set(steps) == {1} and not any(mentioned(i) & written(loop.body) for i in target.index)


def _parts(tree: Tree, loop: Loop, lead: Load, middle: Name, vector_bytes: int, fresh: Namer) -> Body:
    target, is_streaming = first_store(loop), loop.stores == "streaming"
    assert target
    size = itemsize(tree.arrays[target.array].dtype)
    boundary, block = _LINE_BYTES if is_streaming else vector_bytes, _LINE_BYTES // size
    row = bound(target, {loop.var: add(loop.start, position(1)[0])})
    assert isinstance(row, Load)
    # No iteration is aligned in an array whose elements are not.
    gap = f"(int64_t)(-(uintptr_t)__v0 % {boundary} / {size})"
    code = f"__v1 = (uintptr_t)__v0 % {size} ? INT64_MAX / 2 : {gap};"
    operands = (Operand("__v0", row, (Const(2),)), Operand("__v1", lead, (), written=True))
    find = (
        Call("Vectors", operands, Vectors((code,), (), 1)),
        Let(middle.id, op("min", add(loop.start, lead), loop.stop)),
    )

    def part(start: Expr, stop: Expr, shift: Expr = ZERO) -> Loop:
        var = fresh(loop.var)
        return Loop(var, start, stop, bind(loop.body, {loop.var: add(Name(var), shift)}))

    is_long = op(">", sub(loop.stop, loop.start), Const(2 * block))
    if not is_streaming:
        start = (Let(middle.id, loop.start), If(is_long, find))
        return (*start, part(loop.start, middle), replace(loop, start=middle, stores=""))
    lanes = replace(part(ZERO, Const(block), Name(loop.var)), simd=True, stores="streaming")
    rest = sub(loop.stop, op("%", sub(loop.stop, middle), Const(block)))
    fence = Call("Vectors", (), Vectors(("hl_fence();",), (("hl_fence", _FENCE),), 1))
    blocks = Loop(loop.var, middle, sub(loop.stop, block - 1), (lanes,), block)
    long = (*find, part(loop.start, middle), blocks, part(rest, loop.stop), fence)
    return (If(is_long, long, (part(loop.start, loop.stop),)),)
