"""How far each sweep of a time loop must lag behind the others, so that tiles can span several steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hotloop.schedule.action import IllegalError, require, require_none
from hotloop.schedule.cursor import Cursor, renamed
from hotloop.schedule.grid import Axis, axis_of, extreme
from hotloop.tree.affine import add, coefficient, may_trap, mul, sub
from hotloop.tree.dependences import can_be_private, marked_private
from hotloop.tree.distances import Distance, distances
from hotloop.tree.expr import ZERO, Const, Expr, loads, mentioned, op
from hotloop.tree.nodes import Body, Call, If, Loop, Node
from hotloop.tree.polyhedra import Site, sites
from hotloop.tree.walk import (
    children,
    loops,
    map_bodies,
    needs,
    shape_names,
    storage,
    transform,
    usage,
    walk,
    written,
)

_STEEPEST = 32
_MOST_SWEEPS = 64

Window = Callable[[int, Node], Node]
"""Confines a sweep to a tile. It gets the sweep's key in `Axis.sweeps`, and its node."""


@dataclass(frozen=True)
class Lag:
    """A tile's edge moves by `slope` positions in each step, and by a sweep's offset within a step."""

    slope: int
    offsets: Mapping[int, int]

    def at(self, sweep: int, step: Expr | int) -> Expr:
        return add(mul(step, self.slope), self.offsets[sweep])

    def most(self, steps: int) -> int:
        return self.slope * (steps - 1) + max(self.offsets.values())


@dataclass(frozen=True)
class Dependences:
    """Those along one axis."""

    axis: Axis
    distances: Sequence[Distance]

    @property
    def wraps(self) -> bool:
        return any(each.wraps for each in self.distances)

    @property
    def recurs(self) -> bool:
        """Whether a sweep needs its own results from earlier positions."""
        try:
            return self.forwards is None
        except IllegalError:
            return True

    @cached_property
    def backwards(self) -> Lag:
        """Keeps what a tile needs out of the tiles after it."""
        return self._lag(lambda distance: -distance.least)

    @cached_property
    def forwards(self) -> Lag:
        """Keeps what a tile needs out of the tiles before it."""
        return self._lag(lambda distance: distance.most)

    @cached_property
    def inside(self) -> Lag:
        """As `backwards`, for tiles that stay clear of the two ends, where nothing wraps around."""
        return replace(self, distances=[each for each in self.distances if not each.wraps]).backwards

    def _lag(self, reach: Callable[[Distance], float]) -> Lag:
        """The least slope at which the offsets have a solution, which Bellman and Ford's method finds."""
        edges = {
            (self.axis.sweep_of(d.earlier) or 0, self.axis.sweep_of(d.later) or 0, int(reach(d)), d.carried)
            for d in self.distances
        }
        for slope in range(_STEEPEST + 1):
            offsets = dict.fromkeys(self.axis.sweeps, 0)
            for _ in range(len(offsets) + 1):
                before = dict(offsets)
                for earlier, later, length, carried in edges:
                    offsets[later] = max(offsets[later], offsets[earlier] + length - slope * carried)
                if offsets == before:
                    return Lag(slope, offsets)
        raise IllegalError("a sweep depends on itself against the order of the tiles")


class TimeLoop:
    """A loop whose body sweeps a grid, with the dependences along the first `depth` axes."""

    def __init__(self, cursor: Cursor, depth: int, inside: bool = True) -> None:
        self.cursor, tree, loop = cursor, cursor.tree, cursor.loop
        require(loop.step == 1, f"{loop.var} needs a step of 1")
        is_serial = not cursor.in_parallel and not any(each.parallel for each in loops((loop,)))
        require(is_serial, f"{loop.var} is in, is or holds a parallel loop")
        require(not any(isinstance(node, Call) for node, _ in walk(loop.body)), f"{loop.var} holds a call")
        cursor.movable()
        variables = {each.var for each in loops(loop.body)}
        require_none(shape_names(tree, needs(tree, loop.body)) & variables, "an array's shape follows")
        axes = [axis_of(tree, loop, number, inside) for number in range(depth)]
        require(all(len(axis.sweeps) <= _MOST_SWEEPS for axis in axes), f"{loop.var} has too many sweeps")
        changed = {storage(tree, name) for name in written(loop.body)}
        self.private = {name for name in changed if self._is_private(name, axes)}
        # A map would keep a symbol to itself.
        require_none((changed - self.private) & set(tree.symbols), "the tiles would share")
        self.along = [self._dependences(axis, changed - self.private) for axis in axes]

    def _is_private(self, name: str, axes: Sequence[Axis]) -> bool:
        """Whether each tile can have its own: it passes no value from one position to another."""
        tree, around, loop = self.cursor.tree, self.cursor.around, self.cursor.loop
        stores = [site for site in sites(tree, loop.body, {name}) if site.is_write]
        is_scalar = name not in tree.arrays or not tree.arrays[name].shape
        for axis in axes:
            for key in dict.fromkeys(map(axis.sweep_of, stores)):
                # Every tile repeats what is outside the sweeps.
                if key is None and is_scalar:
                    continue
                if key is None or not axis.sweeps[key].is_loop:
                    return False
                *outer, sweep = axis.sweeps[key].path
                assert isinstance(sweep, Loop)
                if not can_be_private(tree, (*around, loop, *outer), sweep, name):
                    return False
        return can_be_private(tree, around, loop, name)

    def _dependences(self, axis: Axis, shared: set[str]) -> Dependences:
        tree, loop = self.cursor.tree, self.cursor.loop
        outside = {site.storage for site in sites(tree, (loop,), shared) if axis.sweep_of(site) is None}
        require_none(outside, "a statement without a position on the grid touches")

        def position(site: Site) -> Expr:
            return axis.sweeps[axis.sweep_of(site) or 0].position

        found = []
        for each in distances(tree, self.cursor.around, loop, shared, position, sub(axis.stop, axis.start)):
            require(each.is_near, f"positions far apart share {each.earlier.storage}")
            found.append(each)
        return Dependences(axis, found)

    def steps(self, first: Expr, count: int, windows: Sequence[Window]) -> Loop:
        """Up to `count` iterations from `first` on, with a window on the sweeps along each axis."""

        def confined(body: Body) -> Body:
            return tuple(map(one, body))

        def one(node: Node) -> Node:
            new = map_bodies(node, confined)
            found = [(d.axis.sweeps.get(id(node)), w) for d, w in zip(self.along, windows, strict=True)]
            # A guard around a loop would hide it from the window that narrows it.
            for sweep, window in sorted(found[::-1], key=lambda pair: not (pair[0] and pair[0].is_loop)):
                new = window(id(node), new) if sweep else new
            return new

        def shared(node: Node) -> Body:
            if isinstance(node, Loop):
                node = replace(node, private=tuple(name for name in node.private if name in self.private))
            return (_guarded(node),)

        loop = self.cursor.loop
        stop = op("min", add(first, count), loop.stop)
        return Loop(loop.var, first, stop, transform(confined(loop.body), shared))

    def threaded(self, loop: Loop, parallel: bool = True) -> Loop:
        """A loop over tiles that may run at once, each with its own private names."""
        own = sorted(self.private - marked_private(loop))
        return replace(loop, parallel=parallel, private=tuple(own))

    def apart(self, body: Body) -> Body:
        """With twins of the private names that the rest of the program uses too."""
        everywhere, inside = (a + b for a, b in map(usage, (self.cursor.tree.body, (self.cursor.loop,))))
        twins = sorted(name for name in self.private if everywhere[name] != inside[name])
        return renamed(body, {name: self.cursor.twin(name) for name in twins})


def between(axis: Axis, key: int, node: Node, starts: Sequence[Expr], stops: Sequence[Expr]) -> Node:
    """The sweep at only those positions that are at or beyond all `starts`, and before all `stops`."""
    sweep = axis.sweeps[key]
    if not sweep.is_loop:
        tests = [
            *(op(">=", sweep.position, at) for at in starts),
            *(op("<", sweep.position, at) for at in stops),
        ]
        return If(op("and", *tests), (node,))
    assert isinstance(node, Loop)
    first, stride = sweep.ends[0], (coefficient(sweep.position, node.var) or 1) * node.step

    def reaching(at: Expr) -> Expr:
        """The first iteration that is at or beyond this position."""
        if stride == 1:
            return add(node.start, sub(at, first))
        skipped = op("/", add(op("max", sub(at, first), ZERO), stride - 1), Const(stride))
        return add(node.start, mul(skipped, node.step))

    start, stop = extreme("max", [node.start, *map(reaching, starts)]), [node.stop, *map(reaching, stops)]
    return replace(node, start=start, stop=extreme("min", stop))


def _guarded(node: Node) -> Node:
    """A loop along a boundary is skipped where a tile has none of its statements."""
    if not isinstance(node, Loop) or not all(isinstance(each, If) and not each.orelse for each in node.body):
        return node
    tests = list(dict.fromkeys(each.condition for each in node.body if isinstance(each, If)))
    moving = written(node.body) | {node.var}
    if not tests or any(loads(test) or may_trap(test) or mentioned(test) & moving for test in tests):
        return node
    if tests[1:]:
        return If(op("or", *tests), (node,))
    return If(tests[0], (replace(node, body=tuple(inner for each in node.body for inner in children(each))),))
