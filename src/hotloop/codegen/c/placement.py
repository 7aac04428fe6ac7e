"""Where each temporary, constant and symbol is declared."""

import math
from collections.abc import Collection, Sequence
from typing import Literal

from hotloop.tree.affine import constant
from hotloop.tree.blocks import span
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import mentioned
from hotloop.tree.nodes import STACK_BYTES, Body, Loop, Tree
from hotloop.tree.walk import changing_names, children, expressions, loops, needs, walk, written

Storage = Literal["variable", "stack", "table", "heap", "resized"]
"""The size of a `heap` array is known when the call starts, and that of a `resized` one is not."""
_LOCAL_TABLE = 256


class Placement:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._moving = changing_names(tree)

    def storage(self, name: str) -> Storage:
        array = self._tree.arrays.get(name)
        if array is None or not array.shape:
            return "variable"
        if array.role == "constant":
            return "table"
        size = constant(span(array))
        if size is not None and size * itemsize(array.dtype) <= STACK_BYTES:
            return "stack"
        return "resized" if array.layout & self._moving else "heap"

    def place(
        self, groups: Sequence[Body], pending: Collection[str], is_top: bool = False
    ) -> list[tuple[list[str], set[str]]]:
        """For each group of statements: the names declared before it, and those declared inside it."""
        wanted = [needs(self._tree, group).intersection(pending) if pending else set() for group in groups]
        found: list[tuple[list[str], set[str]]] = [([], set()) for _ in groups]
        users: dict[str, list[int]] = {}
        for position, names in enumerate(wanted):
            for name in sorted(names):
                users.setdefault(name, []).append(position)
        for name, positions in users.items():
            if all(self._is_inside(name, groups[n], len(positions) == 1, is_top) for n in positions):
                for position in positions:
                    found[position][1].add(name)
            else:
                found[positions[0]][0].append(name)
        for before, _ in found:
            before.sort(key=lambda name: self.storage(name) != "variable")  # Sizes first.
        return found

    def _is_inside(self, name: str, group: Body, is_only_user: bool, is_top: bool) -> bool:
        storage = self.storage(name)
        owners = (
            (node, *around) for node, around in walk(group) if isinstance(node, Loop) and name in node.private
        )
        if owner := next(owners, None):
            # Only a thread needs a heap array of its own.
            return storage != "heap" or any(isinstance(node, Loop) and node.parallel for node in owner)
        if not is_only_user or storage == "heap":
            return False
        if is_top:
            return storage != "table" or math.prod(self._tree.arrays[name].value.shape) <= _LOCAL_TABLE
        if storage != "resized" or any(name in mentioned(part) for part in expressions(group[0])):
            return False
        defined = written(children(group[0])) | {loop.var for loop in loops(group)}
        return bool(self._tree.arrays[name].layout & defined)
