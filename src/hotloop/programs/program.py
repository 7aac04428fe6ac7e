"""A program together with the sizes and inputs at which it is tuned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import Signature
from numbers import Integral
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
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Of the arrays that it wants in another shape than DaCe does."""
    symbols: Mapping[str, int] | None = None
    """If the function is a `@dace.program`: the numbers with which its body runs as plain NumPy."""
    compiler: str | None = None
    """The peer that compiles it; `decorated` where the file says so itself."""
    serial_blas: bool = False
    """For a peer that calls BLAS from threads of its own."""


@dataclass(frozen=True)
class PythonCall:
    """What the function had that its SDFG lacks."""

    signature: Signature
    values: Mapping[str, Any]
    """The given values and the defaults. DaCe builds some of them in."""
    captured: Mapping[str, Callable[[], Any]]
    """What gives each global array, which DaCe turns into a further argument."""
    with_open_defaults: Callable[[], "SDFG | None"]
    """Translates it again with its numeric defaults as arguments, if it has any and DaCe can do that."""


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
    numba: Mapping[str, NumpyReference] = field(default_factory=dict)
    """The suite's own versions for Numba, by name."""
    python: PythonCall | None = None

    def sizes(self) -> dict[str, int]:
        """The symbols and the integer arguments, either of which can bound a loop."""
        scalars = [
            name for name, data in self.sdfg.arrays.items() if data.shape == (1,) and not data.transient
        ]
        inputs = (
            self.inputs(0)
            if any(self.sdfg.arrays[n].dtype.as_numpy_dtype().kind in "iu" for n in scalars)
            else {}
        )
        return {name: int(v) for name, v in inputs.items() if isinstance(v, Integral)} | dict(self.symbols)
