"""Python's loops.

A loop's body is imported again until the storage of its variables fits what it leaves in them.
Where that fails, the first iteration is taken out of the loop, or a short loop is written out.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hotloop.importers.python.branches import branch
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.flow import Names
from hotloop.importers.python.frames import Frame, Raised
from hotloop.importers.python.iterables import known_length, length, listed
from hotloop.importers.python.joins import UNSET, Held, Home, Joiner, is_same, layout_of, move, plain
from hotloop.importers.python.jumps import RESULT
from hotloop.importers.python.scalars import integer
from hotloop.importers.python.sizes import at_most
from hotloop.importers.python.values import Grid, NotCompiled, Steps, Unsupported, View, is_number
from hotloop.tree.affine import add, mul, sub
from hotloop.tree.expr import ZERO, Const, Expr, Name, op
from hotloop.tree.nodes import Loop, Node, While
from hotloop.tree.types import converted

_UNROLLED, _MOST_COPIES, _LAST_RESORT, _MOST_ROUNDS = 4, 12, 16, 6
Test = Callable[[], bool | Expr]


class _Rotates(Exception):
    """The body only exchanges arrays between variables. They are back after so many iterations."""


@dataclass(frozen=True)
class Carried:
    changed: Names
    """What the body binds."""
    live: Names
    """What a later iteration reads, or the code after the loop."""
    stem: str = "i"


class Loops:
    def __init__(self, b: Builder) -> None:
        self._b = b
        self._copies = 1
        self.has_while = False

    @contextmanager
    def _undone(self, frame: Frame) -> Iterator[None]:
        """Leaves no trace if the block raises."""
        b, values, count, facts = self._b, dict(frame.values), len(self._b.block), self._b.sizes.depth
        twins, cache = (b.twins.partners.copy(), b.twins.stale), dict(b.cache.maps[0])
        lists = len(b.changed_lists)
        try:
            yield
        except (Unsupported, _Rotates):
            frame.values, (b.twins.partners, b.twins.stale), b.cache.maps[0] = values, twins, cache
            del b.block[count:]
            while len(b.changed_lists) > lists:
                items, old = b.changed_lists.pop()
                items.clear()
                (items.update if isinstance(items, dict) else items.extend)(old)
            b.sizes.forget(facts)
            b.changed()
            raise

    def over(
        self, frame: Frame, items: Any, body: Callable[[Any], None], carried: Carried, stops: Test | None
    ) -> None:
        """`stops` says after an iteration whether it was the last."""
        b = self._b
        if isinstance(items, Grid):
            self._grid(frame, items.axes, (), body, carried, stops)
            return
        count = known_length(b, items)
        if not isinstance(items, Steps) or (
            count is not None and count <= _UNROLLED and count * self._copies <= _MOST_COPIES
        ):
            self._unrolled(
                frame, listed(b, items) if not isinstance(items, Steps) else items, body, carried, stops
            )
            return
        ways = [partial(self._counted, frame, items, body, carried, stops)]
        if stops is None:
            ways.append(partial(self._peeled, frame, items, body, carried))
        if count is not None and count <= _LAST_RESORT:
            ways.append(partial(self._unrolled, frame, items, body, carried, stops))
        self._first_that_works(frame, ways)

    def _first_that_works(self, frame: Frame, ways: Sequence[Callable[[], None]]) -> None:
        errors = []
        for way in ways:
            try:
                with self._undone(frame):
                    return way()
            except Unsupported as error:
                if isinstance(error, NotCompiled):
                    raise
                errors.append(error)
        raise errors[0]

    def _grid(
        self, frame: Frame, axes: list, chosen: tuple, body: Callable, carried: Carried, stops: Test | None
    ) -> None:
        if not axes:
            body(chosen)
            return
        self.over(
            frame,
            axes[0],
            lambda one: self._grid(frame, axes[1:], (*chosen, one), body, carried, stops),
            carried,
            stops,
        )

    def _unrolled(
        self, frame: Frame, items: Any, body: Callable, carried: Carried, stops: Test | None
    ) -> None:
        b, outer = self._b, self._copies
        count = known_length(b, items) or 0

        def run(number: int) -> None:
            body(items.item(Const(number)) if isinstance(items, Steps) else items[number])

        self._copies *= max(count, 1)
        try:
            for number in range(count):
                has_stopped = stops() if stops and number else False
                if isinstance(has_stopped, bool):
                    if has_stopped:
                        break
                    run(number)
                else:
                    branch(b, frame, has_stopped, [lambda: None, partial(run, number)], carried.live)
        finally:
            self._copies = outer

    def _peeled(self, frame: Frame, steps: Steps, body: Callable, carried: Carried) -> None:
        if not self._b.sizes.holds(at_most(1, steps.count)):
            raise Unsupported("the loop may be empty")
        body(steps.item(ZERO))
        bounds = steps.bounds and (add(steps.bounds[0], steps.bounds[2]), *steps.bounds[1:])
        self._counted(
            frame, Steps(sub(steps.count, 1), lambda at: steps.item(add(at, 1)), bounds), body, carried, None
        )

    def _counted(
        self, frame: Frame, steps: Steps, body: Callable, carried: Carried, stops: Test | None
    ) -> None:
        b = self._b
        start, stop, step = steps.bounds or (ZERO, steps.count, 1)
        low, high = (start, sub(stop, 1)) if step > 0 else (add(stop, 1), start)
        before = partial(op, "<" if step > 0 else ">")

        def iteration(var: str) -> None:
            b.limit(var, low, high)
            if abs(step) > 1:
                b.sizes.learn(op("==", op("mod", sub(Name(var), start), Const(abs(step))), ZERO))
            body(integer(b, Name(var)) if steps.bounds else steps.item(Name(var)))

        def plain_loop() -> Callable[[tuple], Node]:
            b.loop_names[var := b.fresh(carried.stem)] = carried.stem
            iteration(var)
            return lambda block: Loop(var, start, stop, block, step)

        def stopping_loop() -> Callable[[tuple], Node]:
            iteration((var := b.let(counter, carried.stem)).id)
            has_stopped = stops and stops()
            b.assign(counter, op("if", _expr(has_stopped), stop, add(var, step)))
            return lambda block: While(before(counter, stop), block)

        if stops:
            b.assign(counter := b.variable("counter", "int64"), start)
        rotates = stops is None and b.sizes.is_fixed(b.sizes.normal(steps.count))
        try:
            with self._undone(frame):
                self._repeated(
                    frame,
                    carried,
                    stopping_loop if stops else plain_loop,
                    lambda: b.sizes.holds(before(start, stop)),
                    rotates,
                )
        except _Rotates as found:
            (period,) = found.args
            whole = add(op("//", length(b, steps), Const(period)), 0)

            def turn(first: Expr, count: int = period) -> None:
                for number in range(count):
                    body(steps.item(add(first, number)))

            self._counted(frame, Steps(whole, lambda at: mul(at, period)), turn, carried, None)
            turn(mul(whole, period), b.sizes.constant(op("mod", length(b, steps), Const(period))) or 0)

    def while_(self, frame: Frame, test: Test, body: Callable[[], None], carried: Carried) -> None:
        b = self._b

        def loop(first: bool | Expr) -> None:
            def iteration() -> Callable[[tuple], Node]:
                body()
                b.assign(goes_on, _expr(test()))
                return lambda block: While(goes_on, block)

            if first is not False:
                b.assign(goes_on := b.variable("goes_on", "bool"), _expr(first))
                self.has_while = True
                self._repeated(frame, carried, iteration, lambda: first is True, rotates=False)

        def peeled() -> None:
            body()
            loop(test())

        first = test()
        self._first_that_works(frame, [partial(loop, first), *[peeled] * (first is True)])

    def _repeated(
        self,
        frame: Frame,
        carried: Carried,
        iteration: Callable[[], Callable[[tuple], Node]],
        runs: Callable[[], bool],
        rotates: bool,
    ) -> None:
        """`iteration` emits the body, and gives what makes a loop of it. `runs` says that there is one."""
        join = Joiner(self._b, is_loop=True)
        names = sorted(carried.changed & carried.live)
        entering = {name: frame.values.get(name, UNSET) for name in names}
        # An array needs storage only once the body has bound its variable to another.
        layouts = {name: layout_of(v) for name, v in entering.items() if isinstance(v, Held) or is_number(v)}
        for _ in range(_MOST_ROUNDS):
            try:
                with self._undone(frame):
                    return self._attempt(frame, carried, entering, layouts, iteration, runs, join, rotates)
            except _Widened:
                continue
        raise Unsupported("the types of a loop's variables keep changing")

    def _attempt(
        self,
        frame: Frame,
        carried: Carried,
        entering: dict[str, Any],
        layouts: dict[str, Any],
        iteration: Callable[[], Callable[[tuple], Node]],
        runs: Callable[[], bool],
        join: Joiner,
        rotates: bool,
    ) -> None:
        b, outer_cells = self._b, frame.cells
        homes = {name: Home(b, name, layout, outer_cells.get(name)) for name, layout in layouts.items()}
        # A number that only the loop sets would otherwise seem to come from an outer loop's last iteration.
        for name, home in homes.items():
            if entering[name] is UNSET and home.cell is not None:
                b.assign(home.cell, converted(Const(0), home.layout.dtype, b))
        at_entry = move(b, [(home, entering[name]) for name, home in homes.items()])
        for name, others in at_entry.items():
            b.twins.pair(name, others)
        kept = {
            name: value
            for name, value in frame.values.items()
            if name not in carried.changed or name in entering
        }
        first_access, old = len(b.twins.accesses), set(b.arrays)
        frame.cells = outer_cells | {name: home.cell for name, home in homes.items() if home.cell is not None}
        try:
            with b.nested() as block:
                sizes: dict[str, Expr] = {}
                frame.values = kept | {
                    n: home.get(sizes) for n, home in homes.items() if entering[n] is not UNSET or n == RESULT
                }
                try:
                    make = iteration()
                except Raised:
                    raise Unsupported("every iteration of a loop raises an exception") from None
                leaving = {name: frame.values.get(name, UNSET) for name in entering}
                _widen(layouts, entering, leaving, join, rotates)
                at_end = move(b, [(home, leaving[name]) for name, home in homes.items()])
        finally:
            frame.cells = outer_cells
        for name, others in at_end.items():
            b.twins.pair(name, others)
        b.twins.repeat(first_access, set(b.arrays) - old)
        b.emit(make(tuple(block)))
        b.changed()
        frame.values, sizes = kept, {}
        for name, home in homes.items():
            value, is_new = home.get(sizes), entering[name] is UNSET and name != RESULT
            if (leaving[name] is UNSET and name != RESULT) or (is_new and not runs()):
                frame.values.pop(name, None)
                continue
            if isinstance(value, Held) and value.type.maybe and leaving[name] is not UNSET:
                last = layout_of(leaving[name])
                value = (
                    replace(value, type=last)
                    if last.dtype == value.type.dtype and last != value.type and runs()
                    else value
                )
            frame.values[name] = value if home.cell == outer_cells.get(name) else plain(b, value)
        for name, others in at_entry.items():
            if (gone := others - at_end.get(name, others)) and runs():
                b.twins.unpair(name, gone)


class _Widened(Unsupported):
    """The storage of a variable has to change."""


def _expr(test: Any) -> Expr:
    return Const(test) if isinstance(test, bool) else test


def _widen(
    layouts: dict[str, Any], entering: dict[str, Any], leaving: dict[str, Any], join: Joiner, rotates: bool
) -> None:
    moved = [
        name
        for name in entering
        if name not in layouts and leaving[name] is not UNSET and not is_same(entering[name], leaving[name])
    ]
    if rotates and (
        period := _period(
            {name: (entering[name], leaving[name]) for name in moved if entering[name] is not UNSET}
        )
    ):
        raise _Rotates(period)
    old = dict(layouts)
    for name in (*old, *moved):
        layouts[name] = join(
            old[name] if name in old else layout_of(entering[name]), layout_of(leaving[name])
        )
    if layouts != old:
        raise _Widened


def _period(moves: dict[str, tuple[Any, Any]]) -> int | None:
    if not moves or not all(isinstance(value, View) for pair in moves.values() for value in pair):
        return None
    source = {
        name: next((n for n in moves if is_same(moves[n][0], new)), "") for name, (_, new) in moves.items()
    }
    if set(source.values()) != set(moves):
        return None
    current, period = source, 1
    while any(name != other for name, other in current.items()):
        current, period = {name: source[other] for name, other in current.items()}, period + 1
    return period if period <= _UNROLLED else None
