"""A program together with the sizes and inputs at which it is tuned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dace import SDFG

Inputs = dict[str, Any]
"""NumPy arrays and scalars by argument name. Symbols and `__return*` arrays are not among them."""


@dataclass(frozen=True)
class NumpyReference:
    """The same computation in NumPy, named so that a worker process can import it."""

    file: str
    function: str
    arguments: tuple[str, ...]
    """In call order. Each is a key of the inputs, of the program's symbols or of `constants`."""
    constants: Mapping[str, Any]


@dataclass(frozen=True)
class Program:
    name: str
    sdfg: "SDFG"
    """As the user gave it, before any simplification. Never modified: copy it first."""
    symbols: Mapping[str, int]
    """A value for every free symbol."""
    inputs: Callable[[int], Inputs]
    """Fresh inputs for a seed. Seed 0 gives the user's own where there are any; other seeds vary the
    values and keep index arrays and structure."""
    numpy: NumpyReference | None = None
    source: str | None = None
    """The Python source of the function and of those it calls, where the program came from Python."""
    notes: tuple[str, ...] = ()
    """What the user should be told about values that were chosen for them."""
