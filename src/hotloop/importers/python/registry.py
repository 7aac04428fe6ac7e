"""The library functions and array methods that the importer knows."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable)

PRIMITIVES: dict[Any, Callable] = {}
"""By the function that it stands for. Each takes the builder first, and emits statements."""
WRITTEN_IN_PYTHON: dict[Any, Callable] = {}
"""These are imported like the user's own functions."""


def primitive(*functions: Any) -> Callable[[F], F]:
    def register(own: F) -> F:
        PRIMITIVES.update(dict.fromkeys(functions, own))
        return own

    return register


def intrinsic(own: Callable) -> Callable[..., Any]:
    """A primitive that stands for no library function. Imported code calls it without the builder."""
    PRIMITIVES[own] = own
    return own


def defines(*functions: Any) -> Callable[[F], F]:
    def register(own: F) -> F:
        WRITTEN_IN_PYTHON.update(dict.fromkeys(functions, own))
        return own

    return register


def is_registered(function: Any) -> bool:
    try:
        return function in PRIMITIVES or function in WRITTEN_IN_PYTHON
    except TypeError:
        return False
