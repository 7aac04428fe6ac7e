"""Persistent arrays, through which one call can leave values for the next."""

from dataclasses import replace
from typing import Any

from dace import AllocationLifetime

from hotloop.tree.dependences import starts_fresh
from hotloop.tree.expr import UnsupportedError
from hotloop.tree.nodes import Tree
from hotloop.tree.walk import loops, written


def outlives_call(sdfg: Any) -> bool:
    kept = (AllocationLifetime.Persistent, AllocationLifetime.External)
    return any(array.transient and array.lifetime in kept for _, _, array in sdfg.arrays_recursive())


def with_state(tree: Tree) -> Tree:
    """One that may be read before it is written counts as an argument, so no action drops or splits it."""
    arrays = dict(tree.arrays)
    for name in [name for name, array in arrays.items() if array.persistent]:
        if starts_fresh(tree, (), tree.body, name):
            arrays[name] = replace(arrays[name], persistent=False)
            continue
        local = written(tree.body).union(*({loop.var} for loop in loops(tree.body)))
        if arrays[name].layout & local or any(name in loop.private for loop in loops(tree.body)):
            raise UnsupportedError("a persistent array that belongs to a loop")
        arrays[name] = replace(arrays[name], role="argument")
    return replace(tree, arrays=arrays)
