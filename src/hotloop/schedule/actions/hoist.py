"""Allocates a temporary whose size follows a loop variable once, at its largest size.

Legal because a larger array holds every element of a smaller one, unless an alias relies on its layout.
"""

from dataclasses import dataclass, replace

from hotloop.schedule.action import Action, require
from hotloop.tree.affine import add, coefficient, constant, is_size, simplify
from hotloop.tree.expr import ONE, Expr, mentioned, op, substitute
from hotloop.tree.nodes import Body, Loop, Tree
from hotloop.tree.polyhedra import sites
from hotloop.tree.walk import changing_names, loops, shape_names, used


@dataclass(frozen=True)
class Hoist(Action):
    name = "hoist"
    summary = "moved {n} allocation{s} out of loops"
    array: str

    def apply(self, tree: Tree) -> Tree:
        require(self.array in varying_temporaries(tree), f"{self.array} is no temporary of varying size")
        require(all(array.base != self.array for array in tree.arrays.values()), f"{self.array} has an alias")
        array = tree.arrays[self.array]
        around = tuple(node for node, _ in next(sites(tree, tree.body, {self.array})).around)
        shape = tuple(largest(size, around) for size in array.shape)
        moving = changing_names(tree)
        require(
            all(is_size(size) and not mentioned(size) & moving for size in shape),
            f"the size of {self.array} has no known bound",
        )
        return replace(tree, arrays={**tree.arrays, self.array: replace(array, shape=shape, strides=None)})


def varying_temporaries(tree: Tree) -> list[str]:
    variables = {loop.var for loop in loops(tree.body)}
    temporaries = (
        name
        for name in sorted(used(tree.body))
        if name in tree.arrays and tree.arrays[name].role == "temporary"
    )
    return [name for name in temporaries if shape_names(tree, [name]) & variables]


def largest(size: Expr, around: Body) -> Expr:
    """A positive bound on `size` over the loops in `around`, as far as it is affine in their variables."""
    for loop in reversed(around):
        if isinstance(loop, Loop) and (slope := coefficient(size, loop.var)):
            last = add(loop.stop, -1 if loop.step > 0 else 1)
            size = simplify(substitute(size, {loop.var: last if slope * loop.step > 0 else loop.start}))
    return size if (constant(size) or 0) > 0 else simplify(op("max", size, ONE))
