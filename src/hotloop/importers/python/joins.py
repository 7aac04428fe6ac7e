"""Storage for a variable that gets its value on several paths: in the arms of a branch, or around a loop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hotloop.importers.python import arrays
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.mixed import NUMPY, rank_of
from hotloop.importers.python.scalars import adopted
from hotloop.importers.python.sizes import at_most
from hotloop.importers.python.values import (
    PYTHON_TYPES,
    NumberType,
    Scalar,
    Unsupported,
    View,
    is_known,
    is_number,
    type_of,
)
from hotloop.tree.blocks import position
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ZERO, Expr, Load, Name, op
from hotloop.tree.nodes import Let

UNSET = object()
"""The value of a variable on a path that never reads it."""
_KINDS = "biufc"


@dataclass(frozen=True)
class Held:
    """A number that is in its variable's storage, and has to be read from there."""

    cell: Load
    type: NumberType


@dataclass(frozen=True)
class Varying:
    """A size that differs between paths. Arrays whose sizes change together share one."""

    symbol: str
    largest: Expr


@dataclass(frozen=True)
class ArrayType:
    dtype: str
    shape: tuple[Expr | Varying, ...]
    order: tuple[int, ...]


def is_same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, View) and isinstance(second, View):
        return (first.element, first.shape, first.part) == (second.element, second.shape, second.part)
    if type(first) is type(second) is tuple:
        return len(first) == len(second) and all(map(is_same, first, second))
    if isinstance(first, Held):
        return first == second
    is_plain = (
        type(first) is type(second)
        and is_known(first)
        and is_known(second)
        and not isinstance(first, list | dict)
    )
    return is_plain and repr(first) == repr(second) and bool(first == second)


def layout_of(value: Any) -> Any:
    """What storage for the value looks like."""
    if isinstance(value, Held):
        return value.type
    if isinstance(value, View):
        return ArrayType(value.dtype, value.shape, tuple(arrays.order_of([value], value.ndim)))
    if isinstance(value, tuple):
        return tuple(map(layout_of, value))
    if value is UNSET or value is None:
        return value
    if not is_number(value):
        raise Unsupported("a variable that holds neither numbers nor arrays changes in a branch or a loop")
    return type_of(value)


class Joiner:
    """Finds the storage that takes both of two values."""

    def __init__(self, b: Builder, is_loop: bool) -> None:
        self._b, self._is_loop = b, is_loop
        self._varying: dict[tuple, Varying] = {}

    def __call__(self, first: Any, second: Any) -> Any:
        if first is UNSET or second is UNSET:
            return self._alone(second if first is UNSET else first)
        match first, second:
            case NumberType(), NumberType():
                return _number(first, second)
            case ArrayType(), ArrayType() if (first.dtype, len(first.shape)) == (
                second.dtype,
                len(second.shape),
            ):
                return replace(first, shape=tuple(map(self._size, first.shape, second.shape)))
            case tuple(), tuple() if len(first) == len(second):
                return tuple(map(self, first, second))
            case _ if first is second:
                return first
        raise Unsupported("a variable has values of different types, depending on the path")

    def _alone(self, layout: Any) -> Any:
        """A size that is not fixed may have no meaning on the other path."""
        if not isinstance(layout, ArrayType):
            return tuple(map(self._alone, layout)) if isinstance(layout, tuple) else layout
        is_settled = self._b.sizes.is_fixed
        shape = (n if isinstance(n, Varying) or is_settled(n) else self._size(n, ZERO) for n in layout.shape)
        return replace(layout, shape=tuple(shape))

    def _size(self, first: Any, second: Any) -> Expr | Varying:
        b = self._b
        if isinstance(first, Varying) or b.sizes.same(first, second):
            return first
        if (key := (b.sizes.normal(first), b.sizes.normal(second))) not in self._varying:
            one, other = (b.sizes.extreme(each, True) for each in key)
            if one is None or (other is None and not self._is_loop):
                raise Unsupported("the size of an array has no bound")
            b.symbols[symbol := b.fresh("n")] = "int64"
            self._varying[key] = Varying(symbol, one if other is None else b.sizes.larger(one, other))
        return self._varying[key]


def _number(first: NumberType, second: NumberType) -> NumberType:
    if first == second:
        return first
    strong = {each.dtype for each in (first, second) if not each.weak}
    weak = {own for each in (first, second) for own in (each.maybe, each.dtype * each.weak) if own}
    ranked = sorted(weak, key=lambda dtype: _KINDS.index(kind(dtype)))
    if len(strong) == 1 and np.result_type(*strong, PYTHON_TYPES[ranked[-1]]()).name in strong:
        return NumberType(min(strong), maybe=ranked[0])
    if not strong and "bool" not in weak:
        return NumberType(ranked[-1], weak=True, maybe=ranked[0])
    raise Unsupported("a number has different types, depending on the path")


class Home:
    def __init__(self, b: Builder, stem: str, layout: Any, cell: Load | None = None) -> None:
        """`cell` is where an outer loop keeps the same variable."""
        self._b, self.layout = b, layout
        self.cell: Load | None = None
        self.view: View | None = None
        self._parts = [Home(b, stem, each) for each in layout] if isinstance(layout, tuple) else []
        if isinstance(layout, NumberType):
            is_usable = cell is not None and b.arrays[cell.array].dtype == layout.dtype
            self.cell = cell if is_usable else b.variable(stem, layout.dtype)
        elif isinstance(layout, ArrayType):
            room = [n.largest if isinstance(n, Varying) else n for n in layout.shape]
            self.view = arrays.allocate(b, layout.dtype, room, layout.order, stem=stem)

    def leaves(self, value: Any) -> Iterator[tuple["Home", Any]]:
        if value is UNSET:
            return
        if self.cell is not None or self.view is not None:
            yield self, value
        for part, each in zip(self._parts, value if self._parts else (), strict=True):
            yield from part.leaves(each)

    def get(self, sizes: dict[str, Expr]) -> Any:
        """`sizes` collects what was read, for the arrays that share it."""
        b = self._b
        if self.cell is not None:
            return Held(self.cell, self.layout)
        if self.view is None:
            return (
                tuple(plain(b, part.get(sizes)) for part in self._parts)
                if isinstance(self.layout, tuple)
                else self.layout
            )
        for size in self.layout.shape:
            if isinstance(size, Varying) and size.symbol not in sizes:
                sizes[size.symbol] = own = b.let(Name(size.symbol), "n", (ZERO, size.largest))
                b.estimates[own.id] = size.largest
        shape = [sizes[n.symbol] if isinstance(n, Varying) else n for n in self.layout.shape]
        return arrays.moved(self.view, position(len(shape)), shape)


def plain(b: Builder, value: Any) -> Any:
    if not isinstance(value, Held):
        return value
    rank = b.snapshot(b.rank_cell(value.cell)) if value.type.maybe else None
    return Scalar(b.snapshot(value.cell), value.type, rank=rank)


def joined(b: Builder, value: Any, own: NumberType) -> Expr:
    """A number in the storage that it shares with one of another type."""
    if type_of(value).weak and own.dtype != type_of(value).dtype:
        if is_known(value) and not _fits(value, own.dtype):
            raise Unsupported(f"{value!r} shares a variable with a number of type {own.dtype}")
        if not is_known(value) and kind(own.dtype) in "iu" and own.dtype not in ("int32", "int64"):
            b.vague_errors.append((b.span, b.line))  # The conversion can fail where Python has none.
    return adopted(b, value, own.dtype)


def _fits(value: Any, dtype: str) -> bool:
    """A float may be rounded."""
    try:
        with np.errstate(over="raise"):
            stored = np.dtype(dtype).type(value).item()
    except ArithmeticError:
        return False
    return stored == value or (type(value) is not int and stored != 0)


def move(b: Builder, pairs: list[tuple[Home, Any]]) -> dict[str, frozenset[str]]:
    """Stores the values all at once. Returns, for each array that was filled, those that it stands for."""
    leaves = [leaf for home, value in pairs for leaf in home.leaves(value)]
    numbers = [
        (h, plain(b, v))
        for h, v in leaves
        if h.cell is not None and not (isinstance(v, Held) and v.cell == h.cell)
    ]
    for home, value in leaves:
        is_there = isinstance(value, Held) and value.cell == home.cell
        if is_there and home.layout.maybe and not value.type.maybe:
            cell, rank = b.rank_cell(value.cell), rank_of(Scalar(value.cell, value.type))
            b.assign(cell, op("max", cell, rank) if rank == NUMPY else rank)  # In a loop, it is a reduction.
    views = [(home, home.view, value) for home, value in leaves if home.view is not None]
    homes = {view.element.array for _, view, _ in views}
    families = {view.element.array: b.twins.family(value.element.array) for _, view, value in views}
    sizes: dict[str, Expr] = {}
    copies = []
    for home, view, value in views:
        for size, own in zip(home.layout.shape, value.shape, strict=True):
            if isinstance(size, Varying):
                limits = (each for each in (own, b.sizes.extreme(own, True)) if each is not None)
                fits = b.sizes.same(sizes.setdefault(size.symbol, own), own) and any(
                    b.sizes.holds(at_most(each, size.largest)) for each in limits
                )
            if not (fits if isinstance(size, Varying) else b.sizes.same(size, own)):
                raise Unsupported("an array may grow in a loop")
        if value.element != view.element:
            is_at_risk = b.twins.owner(value.element.array) in homes
            copies.append(
                (view, arrays.copy(b, value, order=home.layout.order) if is_at_risk else value, home)
            )
    for view, value, home in copies:
        with arrays.loops(b, value.shape, home.layout.order) as index:
            arrays.put(b, view, index, arrays.at(b, value, index))
    b.emit(*(Let(symbol, size, b.line) for symbol, size in sizes.items()))
    for home, value in numbers:
        assert home.cell is not None
        b.assign(home.cell, joined(b, value, home.layout))
        if home.layout.maybe:
            b.assign(b.rank_cell(home.cell), rank_of(value))
    b.changed()
    shared = {
        name: {other for other in homes if families[other] & family} for name, family in families.items()
    }
    return {name: family - homes | shared[name] - {name} for name, family in families.items()}
