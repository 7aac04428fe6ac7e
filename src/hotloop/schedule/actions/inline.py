"""Computes a temporary's elements where they are read, so that it need not be stored.

Legal when one nest of one statement fills it, every element that is read was filled, and nothing that the
statement reads changes before the last use. The last user may overwrite what it has read in the same
iteration.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, IllegalError, require, require_none
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.matrices import is_matrix
from hotloop.schedule.nests import perfect_nest
from hotloop.tree.affine import add, bound, coefficient, simplify, sub
from hotloop.tree.dependences import conflicts, starts_fresh
from hotloop.tree.expr import (
    ZERO,
    Expr,
    Load,
    Name,
    is_cast,
    loads,
    mentioned,
    subexpressions,
)
from hotloop.tree.nodes import Assign, Body, Call, Loop, Node, Tree
from hotloop.tree.types import converted, dtype_of
from hotloop.tree.walk import (
    accesses,
    map_expressions,
    reading,
    shape_names,
    storage,
    touches,
    usage,
    walk,
    written,
)

MAX_TERMS = 600


@dataclass(frozen=True)
class Inline(Action):
    name = "inline"
    summary = "computed {n} temporary array{s} in place of storing"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        band, statement = producer(tree, cursor.loop)
        name = statement.target.array
        later = cursor.siblings[cursor.position + 1 :]
        users = [position for position, node in enumerate(later) if touches(node, name)]
        reads, writes = usage(tree.body)
        require(
            users and writes[name] == 1 and usage(later)[0][name] == reads[name],
            f"{name} is not written here alone and read only afterwards",
        )
        later = later[: users[-1] + 1]
        require(
            _fills_all(tree, band, statement)
            or starts_fresh(tree, cursor.around, (cursor.loop, *later), name),
            f"some of {name} may be read that was not written",
        )
        value = statement.value
        axes = _axes(band, statement.target)

        def computed(part: Expr) -> Expr:
            if not (isinstance(part, Load) and part.array == name):
                return converted(part.args[0], part.op, tree) if is_cast(part) else part
            own = statement.target.index
            at = {var: add(Name(var), sub(part.index[axis], own[axis])) for var, axis in axes.items()}
            return bound(value, at)

        sources = mentioned(value) | mentioned(statement.target) - {name}
        sources = {storage(tree, each) for each in sources | shape_names(tree, sources)}
        require_none(sources & {storage(tree, each) for each in written(later[:-1])}, "the users change")
        if sources & {storage(tree, each) for each in written(later[-1:])}:
            _require_in_step(tree, cursor.around, later[-1], name, computed)
        calls = (node for node, _ in walk(later) if isinstance(node, Call) and touches(node, name))
        require(isinstance(value, Load) or not any(calls), f"a call needs {name} in memory")
        new = [map_expressions((node,), computed)[0] if touches(node, name) else node for node in later]
        for (old, _), (node, _) in zip(walk(later), walk(tuple(new)), strict=True):
            if any(load.array == name for load, _ in accesses(old)):
                _require_fit(tree, old, node, name)
        return cursor.replaced(tuple(new), len(later) + 1)

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and after and len(perfect_nest(node)[-1].body) == 1:
            yield cls(node.var)


def producer(tree: Tree, loop: Loop) -> tuple[list[Loop], Assign]:
    """The loops and the statement of a nest that does nothing but fill a temporary."""
    band = perfect_nest(loop)
    statement = band[-1].body[0] if len(band[-1].body) == 1 else None
    if not isinstance(statement, Assign):
        raise IllegalError(f"{loop.var} is not a nest of one statement")
    name = statement.target.array
    aliased = any(array.base == name for array in tree.arrays.values())
    require(tree.arrays[name].role == "temporary" and not aliased, f"{name} is no plain temporary")
    require(name not in mentioned(statement.value), f"{name} depends on itself")
    return band, statement


def _axes(band: list[Loop], target: Load) -> dict[str, int]:
    """The dimension that each loop walks."""
    axes = {}
    for loop in band:
        slopes = [coefficient(index, loop.var) for index in target.index]
        require(slopes.count(1) == 1 and set(slopes) <= {0, 1}, f"{loop.var} does not walk one dimension")
        axes[loop.var] = slopes.index(1)
    require(len(set(axes.values())) == len(band), "two loops walk one dimension")
    require(not any(map(loads, target.index)), "data decides which element is written")
    return axes


def _fills_all(tree: Tree, band: list[Loop], statement: Assign) -> bool:
    spans: dict[Expr, Expr] = {
        Name(loop.var): loop.stop for loop in band if (loop.start, loop.step) == (ZERO, 1)
    }
    shape = tree.arrays[statement.target.array].shape
    return len(band) == len(shape) and all(
        simplify(spans.get(index, ZERO)) == simplify(size) != ZERO
        for index, size in zip(statement.target.index, shape, strict=True)
    )


def _require_in_step(
    tree: Tree, around: Body, user: Node, name: str, computed: Callable[[Expr], Expr]
) -> None:
    band = perfect_nest(user) if isinstance(user, Loop) else []
    body = band[-1].body if band else (user,)
    statement = body[0]
    if len(body) != 1 or not isinstance(statement, Assign) or statement.atomic:
        raise IllegalError("the last user changes what the value is computed from")

    def nested(inner: Body) -> Body:
        for loop in reversed(band):
            inner = (replace(loop, body=inner),)
        return inner

    found = (load for load, _ in accesses(statement) if load.array == name)
    stores = nested((Assign(statement.target, ZERO),))
    reads = nested(tuple(reading(computed(load)) for load in found))
    for depth, sign in ((depth, sign) for depth in range(len(band)) for sign in (-1, 1)):
        order = [*((loop, 0) for loop in band[:depth]), (band[depth], sign)]
        require_none(conflicts(tree, around, stores, reads, order), "other iterations of the user change")


def _require_fit(tree: Tree, old: Node, new: Node, name: str) -> None:
    if isinstance(old, Call) and isinstance(new, Call):
        changed = [b for a, b in zip(old.operands, new.operands, strict=True) if a != b]
        require(
            new.kind == "MatMul"
            and all(len(operand.shape) == 2 for operand in new.operands)
            and all(is_matrix(tree, each.element) for each in changed)
            and all(dtype_of(each.element, tree) == tree.arrays[name].dtype for each in changed),
            f"{old.label} needs {name} in memory",
        )
    else:
        require(isinstance(new, Assign), f"a condition, a bound or a symbol reads {name}")
        assert isinstance(new, Assign)
        require(sum(1 for _ in subexpressions(new.value)) <= MAX_TERMS, "the statement would be too long")
