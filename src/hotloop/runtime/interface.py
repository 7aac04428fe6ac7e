"""What a call needs to know beyond the SDFG. It is stored in `tuned.sdfg`, under a key that DaCe ignores."""

import io
from typing import Any

import msgspec
import numpy as np

from hotloop.support.formats import Format

KEY = "hotloop"
FORMAT = Format("a tuned program", "Tune the program again.")


class Parameter(msgspec.Struct, omit_defaults=True):
    name: str
    keyword_only: bool = False
    default: bytes | None = None
    """A number or an array, as `encode` gives it."""
    other_default: str | None = None
    """Any other, as `constant_text` gives it."""
    constant: str | None = None
    """The text of the value, if DaCe built it into the program."""


class Gather(msgspec.Struct):
    """Every element of the argument `indices` serves as an index into an axis of `array`."""

    indices: str
    array: str
    size: str


class Interface(msgspec.Struct):
    version: int
    parameters: list[Parameter]
    captured: dict[str, bytes]
    """The global arrays that the function only reads, with their values when it was tuned."""
    unsafe_sizes: dict[str, str]
    """By array: the isl set of the symbols' values at which an access certainly leaves it."""
    gathers: list[Gather]
    divisors: list[str] = []
    """Integer arguments by whose every element the program divides."""
    general_sdfg: str | None = None
    """The original with its numeric defaults as arguments. DaCe builds them in, so the tuned one has none."""
    general: "Interface | None" = None


def encode(value: Any) -> bytes:
    np.save(file := io.BytesIO(), np.asarray(value), allow_pickle=False)
    return file.getvalue()


def decode(data: bytes) -> Any:
    array = np.load(io.BytesIO(data), allow_pickle=False)
    return array if array.ndim else array[()]


def constant_text(value: Any) -> str:
    return repr(
        value.tolist()
        if isinstance(value, np.ndarray | np.generic)
        else list(value)
        if isinstance(value, tuple)
        else value
    )
