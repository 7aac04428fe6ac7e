"""Makes another dimension of an array the contiguous one.

`transpose` changes a temporary's layout everywhere, which is always legal unless an alias or a call relies on
it. `pack` gives a loop its own transposed copy, which is legal for an array that the loop does not write.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from hotloop.schedule.action import Action, require
from hotloop.schedule.cursor import find_loop
from hotloop.tree.blocks import nest
from hotloop.tree.expr import Expr, Load, Name
from hotloop.tree.nodes import Array, Assign, Body, Call, Loop, Node, Tree
from hotloop.tree.polyhedra import sites
from hotloop.tree.walk import accesses, loops, map_expressions, storage, walk, written

T = TypeVar("T")


def moved_last(parts: tuple[T, ...], axis: int) -> tuple[T, ...]:
    return (*parts[:axis], *parts[axis + 1 :], parts[axis])


def _moved(tree: Tree, body: Body, name: str, axis: int, new: str) -> Body:
    require(0 <= axis < len(tree.arrays[name].shape) - 1, f"{name} has no dimension {axis} before its last")
    found = sites(tree, body, {storage(tree, name)})
    require(not any(isinstance(site.node, Call) for site in found), f"a call uses {name}")

    def move(part: Expr) -> Expr:
        return (
            Load(new, moved_last(part.index, axis)) if isinstance(part, Load) and part.array == name else part
        )

    return map_expressions(body, move)


def _matrices(node: Node, is_write: bool) -> list[tuple[str, int]]:
    found = (load for inner, _ in walk((node,)) for load, w in accesses(inner) if w == is_write)
    return sorted({(load.array, len(load.index) - 2) for load in found if len(load.index) > 1})


@dataclass(frozen=True)
class Transpose(Action):
    name = "transpose"
    summary = "changed the layout of {n} temporary array{s}"
    array: str
    axis: int

    def apply(self, tree: Tree) -> Tree:
        array = tree.arrays.get(self.array)
        aliased = any(other.base == self.array for other in tree.arrays.values())
        require(array and array.role == "temporary" and not aliased, f"{self.array} is no plain temporary")
        assert array is not None
        body = _moved(tree, tree.body, self.array, self.axis, self.array)
        changed = replace(array, shape=moved_last(array.shape, self.axis), strides=None)
        return replace(tree, body=body, arrays={**tree.arrays, self.array: changed})

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and not loops(node.body):
            yield from (cls(*found) for found in _matrices(node, is_write=True))


@dataclass(frozen=True)
class Pack(Action):
    name = "pack"
    summary = "transposed {n} operand{s} ahead of use"
    loop: str
    array: str
    axis: int

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        cursor.movable()
        require(
            any(self.array == name for name, _ in _matrices(cursor.loop, False)), f"it reads no {self.array}"
        )
        changed = {storage(tree, name) for name in written((cursor.loop,))}
        require(storage(tree, self.array) not in changed, f"{self.loop} writes {self.array}")
        require(not cursor.in_parallel, "other threads may be writing the parts that it does not read")
        array, name = tree.arrays[self.array], cursor.fresh(f"{self.array.strip('_')}_packed")
        require(array.role != "alias", f"{self.array} is an alias")
        body = _moved(tree, (cursor.loop,), self.array, self.axis, name)
        cursor.arrays[name] = Array(array.dtype, moved_last(array.shape, self.axis))
        variables = tuple(cursor.fresh(f"{name}_i") for _ in array.shape)
        index = tuple(map(Name, variables))
        copy = Assign(Load(name, moved_last(index, self.axis)), Load(self.array, index))
        return cursor.replaced(
            (*nest(moved_last(variables, self.axis), cursor.arrays[name].shape, (copy,)), *body)
        )

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and not around and len(loops(node.body)) > 1:
            yield from (cls(node.var, *found) for found in _matrices(node, is_write=False)[:4])
