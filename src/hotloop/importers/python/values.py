"""What a Python variable holds during the import.

A value that is known stays the Python object that it is. These classes stand for all others.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from hotloop.tree.dtypes import DTYPES
from hotloop.tree.expr import Expr, Load
from hotloop.tree.nodes import Line

Span = tuple[int, int, int, int]
"""The first line and column of a piece of source, and its last."""

PYTHON_TYPES: dict[str, type] = {"bool": bool, "int64": int, "float64": float, "complex128": complex}
NUMBERS = (bool, int, float, complex, np.bool, np.number)
MAX_ITEMS = 256
"""A longer sequence is not written out item by item."""


class Unsupported(Exception):
    """The tree cannot express this, so Python has to run it."""

    line: Line | None = None
    """Where it is, which may be in a helper."""
    span: Span | None = None
    """What leads to it in the outermost function."""


class NotCompiled(Unsupported):
    """A function or a statement that the importer does not know, so that no other way to import it helps."""


class NotWorthCompiling(Unsupported):
    """The call raises an exception or has an argument that is for NumPy alone, such as an empty array."""


class Symbolic:
    def __bool__(self) -> NoReturn:
        raise Unsupported("an option depends on the data")


@dataclass(frozen=True)
class NumberType:
    dtype: str
    weak: bool = False
    """It is one of Python's own numbers, which take on the type of the array that they meet."""
    maybe: str | None = None
    """On some paths it is the Python number of this type instead, like the zero that a sum starts from."""


@dataclass(frozen=True, eq=False)
class Scalar(Symbolic):
    expr: Expr
    """It reads nothing that changes later."""
    type: NumberType
    source: str | None = None
    """The Python expression that gives it before the kernel runs, if there is one."""
    rank: Expr | None = None
    """Which type it has at run time, where that depends on the path. See `mixed`."""
    if_python: Any = None
    """Its value on the paths where it is one of Python's numbers, if there is only one."""

    @property
    def dtype(self) -> str:
        return self.type.dtype


@dataclass(eq=False)
class View(Symbolic):
    """An array."""

    element: Load
    """The one at (`_d0`, `_d1`, ...)."""
    shape: tuple[Expr, ...]
    dtype: str
    part: str | None = None
    """`real` or `imag`, where it shows half of a complex array."""
    writable: bool = True
    source: str | None = None
    """The launcher's variable, if it is an array of the caller's."""
    selection: "Selection | None" = None

    @property
    def ndim(self) -> int:
        return len(self.shape)


@dataclass(frozen=True, eq=False)
class Selection:
    """An array is `whole[mask]` until the next store. Most uses then need no packed copy."""

    key: tuple
    mask: View
    whole: View
    epoch: int


@dataclass(frozen=True, eq=False)
class Outside(Symbolic):
    """An object of the caller's, which the kernel only reads."""

    value: Any
    source: str


@dataclass(frozen=True, eq=False)
class Steps(Symbolic):
    """An iterable whose length is not known."""

    count: Expr
    item: Callable[[Expr], Any]
    bounds: tuple[Expr, Expr, int] | None = None
    """The start, stop and step of a `range`."""
    array: View | None = None
    """The items of a comprehension."""


@dataclass(frozen=True, eq=False)
class Grid(Symbolic):
    """All tuples with an item of each axis."""

    axes: list[Any]


@dataclass(frozen=True, eq=False)
class Bound(Symbolic):
    """A function with its first arguments."""

    function: Any
    args: tuple
    kwargs: dict[str, Any] = field(default_factory=dict)


class LocalList(list):
    """It can change only in the block that made it, where the change is certain."""

    block: object = None


class LocalDict(dict):
    """As LocalList."""

    block: object = None


def is_known(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(is_known, value))
    if isinstance(value, dict):
        return all(map(is_known, value.values()))
    if isinstance(value, slice):
        return is_known((value.start, value.stop, value.step))
    return not isinstance(value, Symbolic)


def is_number(value: Any) -> bool:
    return isinstance(value, (Scalar, *NUMBERS))


def dtype_name(dtype: Any) -> str:
    if not is_known(dtype) or (found := np.dtype(dtype)).name not in DTYPES or not found.isnative:
        raise Unsupported(
            f"the data type {dtype if is_known(dtype) else 'is not known, and'} is not compiled"
        )
    return found.name


def type_of(value: Any) -> NumberType:
    """Of a number, or of an array's elements."""
    if isinstance(value, Scalar):
        return value.type
    if isinstance(value, View | np.generic):
        return NumberType(dtype_name(value.dtype))
    for dtype, kind in PYTHON_TYPES.items():
        if type(value) is kind:
            return NumberType(dtype, weak=True)
    raise Unsupported(f"{describe(value)} is used as a number")


def describe(value: Any) -> str:
    if isinstance(value, Outside):
        value = value.value
    names = {Scalar: "a number", View: "an array", Steps: "a sequence", LocalList: "a list"}
    names |= {LocalDict: "a dictionary"}
    if callable(value) and hasattr(value, "__name__"):
        return f"`{value.__name__}`"
    return names.get(type(value), f"a value of type `{type(value).__name__}`")
