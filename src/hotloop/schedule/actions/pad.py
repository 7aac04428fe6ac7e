"""Lengthens the rows of a temporary by `elements`, so that they fall into different sets of the caches.

Legal because a larger array holds every element of a smaller one, unless an alias relies on its layout.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, require
from hotloop.tree.affine import add
from hotloop.tree.nodes import Assign, Body, Call, Node, Tree
from hotloop.tree.polyhedra import sites


@dataclass(frozen=True)
class Pad(Action):
    name = "pad"
    summary = "padded the rows of {n} temporary array{s}"
    array: str
    elements: int

    def apply(self, tree: Tree) -> Tree:
        array = tree.arrays.get(self.array)
        is_plain = array and array.role == "temporary" and len(array.shape) > 1 and array.strides is None
        has_alias = any(other.base == self.array for other in tree.arrays.values())
        require(is_plain and not has_alias, f"{self.array} is no plain temporary with rows")
        require(
            not any(isinstance(s.node, Call) for s in sites(tree, tree.body, {self.array})), "a call uses it"
        )
        require(0 < self.elements <= 1024, "the padding is 1 to 1024 elements")
        assert array is not None
        padded = replace(array, shape=(*array.shape[:-1], add(array.shape[-1], self.elements)))
        return replace(tree, arrays={**tree.arrays, self.array: padded})

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Assign) and len(node.target.index) > 1:
            yield cls(node.target.array, 16)
