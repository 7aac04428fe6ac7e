"""The types and the constants of the tree, as C and C++ spell them."""

import math
from typing import Any

from hotloop.tree.dtypes import kind

TYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "bool": "bool", "float16": "_Float16", "float32": "float", "float64": "double", "bfloat16": "uint16_t",
    "complex64": "float _Complex", "complex128": "double _Complex",
}  # fmt: skip


def literal(value: Any) -> str:
    """For a NumPy scalar. It may begin with a sign or a cast."""
    dtype = value.dtype.name
    if kind(dtype) == "c":
        return f"__builtin_complex({literal(value.real)}, {literal(value.imag)})"
    if dtype == "bool" or dtype == "bfloat16":
        return str(bool(value)).lower() if dtype == "bool" else str(value.view("uint16"))
    if dtype == "float16":
        return f"(_Float16){literal(value.astype('float32'))}"
    if kind(dtype) == "f":
        suffix = "f" * (dtype == "float32")
        special = f'__builtin_nan{suffix}("")' if math.isnan(value) else f"__builtin_inf{suffix}()"
        text = f"{abs(value)!s}{suffix}" if math.isfinite(value) else special
        return f"-{text}" if math.copysign(1, value) < 0 else text
    if dtype in ("int32", "int64") and value == -(2 ** (8 * value.itemsize - 1)):
        return f"{dtype.upper()}_MIN"
    return f"{value}{ {'uint32': 'u', 'uint64': 'ull'}.get(dtype, '') }"
