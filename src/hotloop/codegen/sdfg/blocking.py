"""Gives a map over many arrays an inner loop, which GCC can vectorise.

DaCe declares arrays `restrict` in a map's body, but not in the OpenMP loop around it. GCC vectorises that
loop only if a few tests at run time can show the arrays to be apart.
"""

from dataclasses import replace
from math import comb

from hotloop.tree.affine import add
from hotloop.tree.expr import Name, op
from hotloop.tree.nodes import Assign, Body, If, Let, Loop, Node, Tree
from hotloop.tree.walk import Namer, declared, shape_names, transform, used, walk, written

_MOST_TESTS = 10
"""GCC's `vect-max-version-for-alias-checks`, which no pragma can raise."""
_BLOCK = 128


def blocked(tree: Tree) -> Tree:
    fresh = Namer(declared(tree))

    def change(node: Node) -> Body:
        if not (isinstance(node, Loop) and _is_left_scalar(tree, node)):
            return (node,)
        first = Name(fresh(f"{node.var}_block"))
        inner = Loop(node.var, first, op("min", add(first, _BLOCK), node.stop), node.body)
        return (replace(node, var=first.id, step=_BLOCK, body=(inner,)),)

    return replace(tree, body=transform(tree.body, change))


def _is_left_scalar(tree: Tree, loop: Loop) -> bool:
    if not loop.parallel or loop.step != 1 or loop.chunk:
        return False
    if not all(isinstance(node, Assign | Let | If) for node, _ in walk(loop.body)):
        return False
    if loop.var in shape_names(tree, used(loop.body)):
        return False
    arrays = {name for name in used(loop.body) - set(loop.private) if name in tree.arrays}
    arrays = {name for name in arrays if tree.arrays[name].shape}
    return comb(len(arrays), 2) - comb(len(arrays - written(loop.body)), 2) > _MOST_TESTS
