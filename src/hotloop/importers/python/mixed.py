"""Numbers that are one of Python's on some paths, like `max(x[i], 0)` or a sum that starts from 0.

Such a number is stored in its widest type, and a rank says at run time which type it really has. Few
operations depend on that, so most ranks are removed as dead code.
"""

from itertools import product
from typing import Any

from hotloop.importers.python.builder import Builder
from hotloop.importers.python.values import PYTHON_TYPES, NumberType, Scalar, type_of
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import Const, Expr, op

RANKS = tuple(PYTHON_TYPES)
NUMPY = Const(len(RANKS))
"""The rank of NumPy's own scalars. An operator's result mostly has the highest rank among its operands."""


def rank_of(value: Any) -> Expr:
    if (own := type_of(value)).maybe:
        assert value.rank is not None
        return value.rank
    return Const(RANKS.index(own.dtype)) if own.weak else NUMPY


def widest(value: Any) -> Any:
    """As if it had the type that it is stored in."""
    own = type_of(value)
    return Scalar(value.expr, NumberType(own.dtype, own.weak)) if own.maybe else value


def cases(types: list[NumberType]) -> list[tuple[NumberType, ...]]:
    """The combinations of types that these may have."""

    def possible(own: NumberType) -> list[NumberType]:
        if not own.maybe:
            return [own]
        last = "bifc".index(kind(own.dtype).replace("u", "i"))
        python = [NumberType(dtype, weak=True) for dtype in RANKS[RANKS.index(own.maybe) : last + 1]]
        return python + [NumberType(own.dtype)] * (not own.weak)

    return list(product(*map(possible, types)))


def has_one_dtype(own: NumberType) -> bool:
    """Whether NumPy makes the same type of array of it on every path."""
    return own.maybe in (None, own.dtype)


def settled(b: Builder, value: Any) -> Any:
    """For a use that shows its type. Python takes over on the paths where that is another one."""
    if not isinstance(value, Scalar) or has_one_dtype(own := value.type):
        return value
    least = Const(RANKS.index(own.dtype)) if own.dtype in RANKS else NUMPY
    b.give_up_if(op("<", rank_of(value), least))
    return widest(value)
