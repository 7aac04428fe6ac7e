"""What an SSA value stands for in the loop tree."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from iree.compiler import ir

from hotloop.tree.expr import Const, Expr, Load, cast

INDEX_RANGE = (-(2**62), 2**62)
_DTYPES = {
    "index": "int64", "i1": "bool", "f32": "float32", "f64": "float64",
    **{f"{prefix}{bits}": f"int{bits}" for prefix in ("i", "si") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}  # fmt: skip


class UnconvertibleError(Exception):
    """This use of a known op has no form in the loop tree. The caller adds the op's name and line."""


def dtype_of(kind: Any) -> str:
    """The NumPy name of a scalar type, or of a memref's element type."""
    text = str(kind.element_type if isinstance(kind, ir.MemRefType) else kind)
    if text not in _DTYPES:
        raise UnconvertibleError(f"unsupported type {text[:80]}")
    return _DTYPES[text]


def bits(dtype: str) -> int:
    return 1 if dtype == "bool" else np.dtype(dtype).itemsize * 8


def limits(dtype: str) -> tuple[int, int]:
    if "int" not in dtype:
        return 0, 1
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


@dataclass(frozen=True)
class Scalar:
    """An integer's expression gives its value read as signed, in any C++ type that holds it. i1 is a bool."""

    expr: Expr
    dtype: str
    known: tuple[int, int] | None = None
    """For an integer: the least and the greatest value, where more is known than the type says."""

    @property
    def span(self) -> tuple[int, int]:
        return self.known or limits(self.dtype)

    @property
    def natural(self) -> bool:
        """Certainly not negative, so that signed and unsigned readings agree."""
        return self.span[0] >= 0


def constant(value: float, dtype: str = "int64") -> Scalar:
    if dtype == "bool":
        return Scalar(Const(bool(value)), dtype)
    if dtype.startswith("float"):
        single = dtype == "float32"
        # The shortest decimal that reads back as the same f32, unless going through a double changes it.
        short = float(str(np.float32(value))) if single and math.isfinite(value) else float(value)
        number = Const(short if not single or float(np.float32(short)) == value else float(value))
        return Scalar(cast(dtype, number) if single else number, dtype)
    value = int(value)
    return Scalar(Const(value), dtype, (value, value))


Locator = Callable[[Sequence[Scalar]], Load]


@dataclass(frozen=True, eq=False)
class View:
    """A memref."""

    dtype: str
    shape: tuple[Scalar, ...]
    locate: Locator
    """The array element at an index."""
    whole: str | None = None
    """The array, if this is all of it in row-major order."""
    root: "View | None" = None
    """The dense buffer that this is a view of, if it is not one itself."""


@dataclass(frozen=True, eq=False)
class Choice:
    """A memref that is one of several, as `selector` decides while the program runs."""

    selector: Expr
    views: tuple[View, ...]


Memref = View | Choice
Value = Scalar | Memref
