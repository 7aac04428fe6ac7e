"""Smaller arguments, for a call that would take Python long to check."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hotloop.dispatch.checking import Example

_KEPT, _NEAR = 32, 8
"""Sizes up to the first stay. Those that are within the second of each other keep their distance."""


class TooLong(BaseException):
    """Not an Exception, which the user's function might catch."""


def shrunk(example: Example, factor: float) -> Example:
    """Every long axis and every large integer is divided by about `factor`."""
    values = (*example.args, *example.kwargs.values())
    sizes = {
        n
        for each in values
        for n in (each.shape if type(each) is np.ndarray else [each] * (type(each) is int))
    }
    smaller: dict[int, int] = {}
    last = 0
    for size in sorted(n for n in sizes if n > _KEPT):
        smaller[size] = (
            smaller[last] + size - last if last and size - last <= _NEAR else max(round(size / factor), _KEPT)
        )
        last = size
    made: dict[int, Any] = {}

    def cut(value: Any) -> Any:
        if type(value) is not np.ndarray:
            return smaller.get(value, value) if type(value) is int else value
        if id(value) not in made:
            part = value[tuple(slice(smaller.get(size, size)) for size in value.shape) or ...]
            made[id(value)] = part.copy("K") if value.flags.forc else part
        return made[id(value)]

    return Example(
        example.function,
        tuple(map(cut, example.args)),
        {name: cut(each) for name, each in example.kwargs.items()},
    )


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Raises TooLong. A `while` loop need not end on arguments that its author never gave it."""
    deadline, tracer = time.monotonic() + seconds, sys.gettrace()

    def watch(*_: Any) -> Any:
        if time.monotonic() > deadline:
            raise TooLong
        return watch

    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(tracer)
