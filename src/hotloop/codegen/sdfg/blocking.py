"""Keeps GCC from losing what it knows about the arrays of a map.

DaCe declares arrays `restrict` in a map's body, but not in the OpenMP loop around it. GCC vectorises that
loop only if a few tests at run time can show that the arrays do not overlap. So a map over many arrays
gets an inner loop, and the body of a deep nest stays a function of its own.
"""

from dataclasses import replace
from math import comb

from hotloop.tree.affine import add, constant, sub
from hotloop.tree.expr import Name, op
from hotloop.tree.nodes import Assign, Body, If, Let, Loop, Node, Tree
from hotloop.tree.walk import Namer, declared, map_bodies, shape_names, used, walk, written

_MAX_ALIAS_CHECKS = 10
"""GCC's `vect-max-version-for-alias-checks`, which no pragma can raise."""
_SHALLOW = 3
_BLOCK = 128
"""Whole vectors of any type, and few enough iterations for the threads to get even shares."""


KEEP_BODIES = '#pragma GCC optimize("no-inline-functions-called-once")\n'


def has_deep_map(tree: Tree) -> bool:
    inside = (around for _, around in walk(tree.body) if any(getattr(n, "parallel", False) for n in around))
    return any(sum(isinstance(node, Loop) for node in around) > _SHALLOW for around in inside)


def blocked(tree: Tree, keeps_bodies: bool) -> Tree:
    fresh = Namer(declared(tree))

    def visit(body: Body) -> Body:
        return tuple(map(change, body))

    def change(node: Node) -> Node:
        if not (isinstance(node, Loop) and node.parallel):
            return map_bodies(node, visit)
        if not _needs_blocks(tree, node, keeps_bodies):
            return node
        first = Name(fresh(f"{node.var}_block"))
        inner = Loop(node.var, first, op("min", add(first, _BLOCK), node.stop), node.body)
        return replace(node, var=first.id, step=_BLOCK, body=(inner,))

    return replace(tree, body=visit(tree.body))


def _needs_blocks(tree: Tree, loop: Loop, keeps_bodies: bool) -> bool:
    length = constant(sub(loop.stop, loop.start))
    if loop.step != 1 or loop.chunk or (length is not None and length <= _BLOCK):
        return False
    if not all(isinstance(node, Assign | Let | If) for node, _ in walk(loop.body)):
        return False
    if loop.var in shape_names(tree, used(loop.body)):
        return False
    shared = used(loop.body) - set(loop.private)
    arrays = {name for name in shared if name in tree.arrays and tree.arrays[name].shape}
    checks = comb(len(arrays), 2) - comb(len(arrays - written(loop.body)), 2)
    return keeps_bodies or checks > _MAX_ALIAS_CHECKS
