"""Proving that the indices that depend on arguments stay inside their arrays.

The program is walked with a formula for each integer scalar and a range for everything else, again and
again until the ranges stop growing.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping

from hotloop.programs.intervals import Facts, Interval, Ranges
from hotloop.tree.affine import add, constant, sub
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, is_cast, op, rewrite, subexpressions
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Tree, While
from hotloop.tree.walk import accesses, storage, written

_EXACT_ROUNDS = 3
_MAX_FORMULA = 60
_MAX_EXTENT = 2**28
"""For temporaries whose size the arguments decide."""


class Proof:
    def __init__(
        self,
        tree: Tree,
        symbols: Mapping[str, int],
        arguments: Mapping[str, Interval],
        ascending: frozenset[str],
        tracked: set[str],
        suspect: Callable[[Expr], bool],
    ) -> None:
        """`tracked` holds all that indices are computed from; `suspect` picks the indices to check."""
        self._tree, self._symbols, self._tracked, self._suspect = tree, symbols, tracked, suspect
        self._changing = {storage(tree, name) for name in written(tree.body)}
        self._fixed = {name: found for name, found in arguments.items() if name not in self._changing}
        self._held = dict(arguments)
        self._ranges = Ranges({}, ascending - self._changing)
        self._formulas: dict[str, Expr] = {}
        self._doubtful: list[Load] = []
        self._round = 0
        for name, array in tree.arrays.items():
            if array.role == "constant" and name in tracked and not array.dtype.startswith("complex"):
                ends = Interval(array.value.min().item(), array.value.max().item())
                self._fixed[name] = self._held[name] = ends.converted(array.dtype)

    def doubtful(self) -> list[Load]:
        """The elements that may lie outside their arrays."""
        while True:
            before = dict(self._held)
            self._ranges.known, self._formulas, self._doubtful = dict(self._fixed), {}, []
            self._visit(self._tree.body, ())
            self._round += 1
            if self._held == before:
                return self._doubtful

    def _visit(self, body: Body, facts: Facts) -> None:
        for node in body:
            if isinstance(node, While):
                self._forget(node.body)
            if isinstance(node, Call):
                self._call(node, facts)
                continue
            self._check((load for load, _ in accesses(node)), facts)
            match node:
                case Assign(Load(name), value) | Let(name, value):
                    if storage(self._tree, name) in self._tracked:
                        self._store(name, self._value(value, facts), facts)
                case Loop():
                    start, stop = self._value(node.start, facts), self._value(node.stop, facts)
                    span = constant(sub(stop, start))
                    steps = None if span is None else range(0, span, node.step)
                    last = add(start, steps[-1]) if steps else sub(stop, 1 if node.step > 0 else -1)
                    self._forget(node.body)
                    self._count(node.var, *((start, last) if node.step > 0 else (last, start)), facts)
                    self._visit(node.body, facts)
                    self._ranges.counters.popitem()
                    self._forget(node.body)
                case While():
                    self._visit(
                        node.body, facts + self._ranges.facts(self._value(node.condition, facts), True)
                    )
                    self._forget(node.body)
                case If():
                    self._branch(node, facts)

    def _branch(self, node: If, facts: Facts) -> None:
        test, before, after = self._value(node.condition, facts), self._formulas, []
        for body, holds in ((node.body, True), (node.orelse, False)):
            self._formulas = dict(before)
            self._visit(body, facts + self._ranges.facts(test, holds))
            after.append(self._formulas)
        then, orelse = after
        self._formulas = {
            name: value if value == orelse[name] else self._short(op("if", test, value, orelse[name]), facts)
            for name, value in then.items()
            if name in orelse
        }

    def _call(self, node: Call, facts: Facts) -> None:
        for operand in node.operands:
            for axis, size in enumerate(operand.shape):
                self._count(f"_d{axis}", ZERO, sub(self._value(size, facts), 1), facts)
            self._check([operand.element], facts, always=any(map(self._suspect, operand.shape)))
            for _ in operand.shape:
                self._ranges.counters.popitem()
        for name in written((node,)):
            self._store(name, self._unknown(Interval()), facts)

    def _check(self, loads: Iterable[Load], facts: Facts, always: bool = False) -> None:
        for load in loads:
            for index, size in zip(load.index, self._tree.arrays[load.array].shape, strict=True):
                if always or self._suspect(index) or self._suspect(size):
                    index, size = self._value(index, facts), self._value(size, facts)
                    sized = self._ranges.of(size, facts).within(Interval(0, _MAX_EXTENT))
                    room = (self._ranges.of(part, facts).low for part in (index, sub(sub(size, 1), index)))
                    if not (sized or isinstance(size, Const)) or min(room) < 0:
                        self._doubtful.append(load)

    def _count(self, variable: str, first: Expr, last: Expr, facts: Facts) -> None:
        low, high = self._ranges.of(first, facts).low, self._ranges.of(last, facts).high
        self._formulas[variable] = counter = self._unknown(Interval(low, max(low, high), True))
        self._ranges.counters[counter.id] = first, last

    def _store(self, name: str, value: Expr, facts: Facts) -> None:
        array = self._tree.arrays.get(name)
        dtype = array.dtype if array else self._tree.symbols[name]
        found = self._ranges.of(value, facts)
        stored, owner = found.converted(dtype), storage(self._tree, name)
        old = self._held.get(owner, stored)
        new, limits = old.join(stored), Interval.of_dtype(dtype)
        if self._round >= _EXACT_ROUNDS:  # Still growing, so give up on the end that moves.
            low = limits.low if new.low < old.low else old.low
            new = Interval(low, limits.high if new.high > old.high else old.high, new.integer)
        self._held[owner] = new
        self._formulas.pop(owner, None)
        if self._single(name):
            exact = found.integer and found == stored
            self._formulas[name] = self._short(value, facts) if exact else self._unknown(stored)

    def _value(self, expr: Expr, facts: Facts) -> Expr:
        """The expression in terms of things that keep their value."""

        def part(expr: Expr) -> Expr:
            if is_cast(expr):
                found = self._ranges.of(expr.args[0], facts)
                return expr.args[0] if found.integer and found == found.converted(expr.op) else expr
            if not isinstance(expr, Name | Load):
                return expr
            name = expr.id if isinstance(expr, Name) else expr.array
            if name in self._formulas:
                return self._formulas[name]
            if name in self._symbols:
                return Const(self._symbols[name])
            if name in self._fixed:
                return Load(name, expr.index if isinstance(expr, Load) else ())
            owner = storage(self._tree, name)
            value = self._unknown(
                self._held.get(owner, Interval(0, 0, True)) if owner in self._tracked else Interval()
            )
            if self._single(name):
                self._formulas[name] = value
            return value

        return rewrite(expr, part)

    def _single(self, name: str) -> bool:
        array = self._tree.arrays.get(name)
        return not array or (not array.base and all(constant(size) == 1 for size in array.shape))

    def _short(self, formula: Expr, facts: Facts) -> Expr:
        long = next(itertools.islice(subexpressions(formula), _MAX_FORMULA, None), None)
        return self._unknown(self._ranges.of(formula, facts)) if long else formula

    def _unknown(self, interval: Interval) -> Name:
        name = f"#{len(self._ranges.known)}"
        self._ranges.known[name] = interval
        return Name(name)

    def _forget(self, body: Body) -> None:
        for name in written(body):
            self._formulas.pop(storage(self._tree, name), None)
