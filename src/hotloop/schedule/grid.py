"""Reads the body of a time loop as sweeps over a grid, by giving its statements positions along each axis.

The positions are a guess from the indices. Whether tiles along them are legal is for `skew` to find out.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hotloop.schedule.action import require
from hotloop.tree.affine import add, bound, coefficient, constant, may_trap, mul, simplify, sub
from hotloop.tree.distances import REACH
from hotloop.tree.expr import Expr, Load, Name, loads, mentioned, op
from hotloop.tree.memo import per_node
from hotloop.tree.nodes import Assign, Body, If, Loop, Node, Tree
from hotloop.tree.polyhedra import Site
from hotloop.tree.walk import accesses, children, loops, storage, walk, written

_COMPONENTS = 32
"""A loop of a constant length below this walks the components of a point, not the grid."""


@dataclass(frozen=True)
class Sweep:
    """A loop along the axis, or a statement that stays at one position on it, such as a boundary."""

    path: Body
    """From the time loop's body down to the node."""
    position: Expr
    is_loop: bool

    @property
    def ends(self) -> list[Expr]:
        """For a loop: its first position, and one beyond its last."""
        loop = self.path[-1]
        assert isinstance(loop, Loop)
        first, last = (
            simplify(bound(self.position, {loop.var: at})) for at in (loop.start, sub(loop.stop, 1))
        )
        return [first, add(last, 1)]


@dataclass(frozen=True)
class Axis:
    sweeps: Mapping[int, Sweep]
    """By the `id` of their nodes."""
    start: Expr
    stop: Expr
    """Every position lies in this range."""

    def sweep_of(self, site: Site) -> int | None:
        """None also for the bounds of a sweep, which are read at every position."""
        inside = next((id(node) for node, _ in site.around if id(node) in self.sweeps), None)
        own = self.sweeps.get(id(site.node))
        return inside or (id(site.node) if own and not own.is_loop else None)


def grid_arrays(loop: Loop) -> dict[str, list[int]]:
    """The arrays whose stores walk the most dimensions, each with those dimensions."""
    walked: dict[str, set[int]] = defaultdict(set)
    for node, around in walk(loop.body):
        if isinstance(node, Assign):
            variables = {each.var for each in around if isinstance(each, Loop) and _is_long(each)}
            walked[node.target.array] |= {
                n for n, at in enumerate(node.target.index) if mentioned(at) & variables
            }
    rank = max(map(len, walked.values()), default=0)
    return {name: sorted(found) for name, found in walked.items() if len(found) == rank > 0}


def revisited(loop: Loop) -> set[str]:
    """The arrays of which the loop's next iteration may use the same elements."""
    found = (load for node, _ in walk(loop.body) for load, _ in accesses(node))
    return {load.array for load in found if not any(coefficient(at, loop.var) for at in load.index)}


@per_node
def may_be_time_loop(node: Node) -> bool:
    return (
        isinstance(node, Loop) and bool(grids := grid_arrays(node)) and not revisited(node).isdisjoint(grids)
    )


def _is_long(loop: Loop) -> bool:
    length = constant(sub(loop.stop, loop.start))
    return length is None or abs(length) >= _COMPONENTS


def axis_of(tree: Tree, loop: Loop, number: int, inside: bool = True) -> Axis:
    """Raises IllegalError if no loop walks that axis. A point beyond its ends is moved `inside`."""
    dimensions = {name: found[number] for name, found in grid_arrays(loop).items() if number < len(found)}
    moving = {storage(tree, name) for name in written(loop.body)} | {each.var for each in loops((loop,))}

    def is_fixed(*parts: Expr) -> bool:
        """Whether they can be computed before the time loop, even if it would never reach them."""
        return all(
            moving.isdisjoint(storage(tree, name) for name in mentioned(part))
            and not any(load.index for load in loads(part))
            and not may_trap(part)
            for part in parts
        )

    def walks(node: Loop, anchors: Sequence[Expr]) -> bool:
        """It may skip positions, as over the points of one colour."""
        slope = coefficient(anchors[0], node.var) or 0
        rests = (sub(each, mul(Name(node.var), slope)) for each in anchors)
        return node.step > 0 and 0 < slope * node.step <= REACH and is_fixed(node.start, node.stop, *rests)

    def visit(body: Body, around: Body) -> Iterator[Sweep]:
        for node in body:
            found, path = list(_anchors(node, dimensions)), (*around, node)
            if len(set(found)) == 1 and is_fixed(found[0]):
                yield Sweep(path, found[0], False)
            elif found and isinstance(node, Loop) and walks(node, found):
                yield Sweep(path, found[0], True)
            elif isinstance(node, Loop | If):
                yield from visit(children(node), path)

    sweeps = list(visit(loop.body, ()))
    ranges = [sweep.ends for sweep in sweeps if sweep.is_loop]
    require(ranges, f"no loop in {loop.var} sweeps axis {number} of a grid")
    starts, stops = ([each[end] for each in ranges] for end in (0, 1))
    fixed = [each.position for each in sweeps if not each.is_loop]
    starts += [at for at in fixed if any(_is_near(at, end) for end in starts)]
    stops += [add(at, 1) for at in fixed if any(_is_near(at, end) for end in stops)]
    start = extreme("min", starts)
    stop = extreme("max", [*stops, *[add(start, 1)] * bool(fixed)])
    return Axis(
        {id(each.path[-1]): _within(each, start, stop) if inside else each for each in sweeps}, start, stop
    )


def _anchors(node: Node, dimensions: Mapping[str, int]) -> Iterator[Expr]:
    """For each statement, the index of what it stores to the grid. Without any store, of what it loads."""
    found: list[tuple[Load, bool]] = []
    for each, _ in walk((node,)):
        found += [pair for pair in accesses(each) if pair[0].array in dimensions]
    stores = [load for load, is_write in found if is_write]
    return (
        simplify(load.index[dimensions[load.array]]) for load in stores or [load for load, _ in found[:1]]
    )


def _is_near(first: Expr, second: Expr) -> bool:
    return (apart := constant(sub(first, second))) is not None and abs(apart) <= REACH


def _within(sweep: Sweep, start: Expr, stop: Expr) -> Sweep:
    if sweep.is_loop:
        return sweep
    return Sweep(sweep.path, extreme("max", [start, extreme("min", [sweep.position, sub(stop, 1)])]), False)


def extreme(name: str, parts: Sequence[Expr]) -> Expr:
    """Their `min` or `max`, without those that another beats by a constant."""
    sign, unique = 1 if name == "max" else -1, list(dict.fromkeys(map(simplify, parts)))
    kept = [a for a in unique if not any(sign * (constant(sub(b, a)) or 0) > 0 for b in unique)]
    return simplify(op(name, *kept)) if kept[1:] else kept[0]
