"""The types of values, by their NumPy names."""

from typing import Any

import numpy as np

_NUMPY = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64", "complex64", "complex128",
)  # fmt: skip
DTYPES = dict.fromkeys((*_NUMPY, "bfloat16")).keys()
"""bfloat16 is for storage: only casts and `if` take it."""

_KINDS = {name: np.dtype(name).kind for name in _NUMPY} | {"bfloat16": "V"}
_SIZES = {name: np.dtype(name).itemsize for name in _NUMPY} | {"bfloat16": 2}
_COMPONENTS = {"complex64": "float32", "complex128": "float64"}


def scalar_type(dtype: str) -> Any:
    if dtype == "bfloat16":
        import ml_dtypes  # It takes a second.

        return ml_dtypes.bfloat16
    return getattr(np, dtype)


def kind(dtype: str) -> str:
    """NumPy's letter: `b`, `i`, `u`, `f` or `c`, and `V` for bfloat16."""
    return _KINDS[dtype]


def itemsize(dtype: str) -> int:
    return _SIZES[dtype]


def component(dtype: str) -> str:
    """The type of a complex number's parts. Any other type is its own."""
    return _COMPONENTS.get(dtype, dtype)


def complex_of(dtype: str) -> str:
    return "complex64" if component(dtype) == "float32" else "complex128"


def holds(wide: str, narrow: str) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if kind(wide) in "fc" and narrow in ("int64", "uint64"):
        return False  # NumPy calls this safe.
    return wide == narrow or bool(np.can_cast(scalar_type(narrow), scalar_type(wide)))
