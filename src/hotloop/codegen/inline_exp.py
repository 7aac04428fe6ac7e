"""`exp` in float32 without a call or a branch, within 2 units in the last place.

It is a polynomial in x - n ln 2, times 2^n. Two factors make up that power, so that it reaches the subnormal
numbers and infinity. A result of zero comes from a mask, since an underflow is slow on some CPUs.
"""

from functools import reduce
from typing import NamedTuple

_POLYNOMIAL = (0.001381456, 0.008368738, 0.04166839, 0.16666521, 0.49999994, 1.0, 1.0)
"""A minimax fit, the highest power first."""
_ROUNDER = 1.5 * 2**23 + 2 * 127
"""Adding it rounds to a whole number, and leaves the sum of the two biased exponents in the lowest bits."""


class Spelling(NamedTuple):
    """How C writes these for a scalar or a vector. All but the first three are format strings."""

    floats: str
    words: str
    """The unsigned type of the same size."""
    muladd: str
    bits: str
    from_bits: str
    from_signed: str
    """The value of words that are read as signed."""
    mask: str
    constant: str


def exp_of(x: str, c: Spelling) -> str:
    """A statement expression."""

    def number(value: float) -> str:
        return c.constant.format(f"{value!r}f")

    bits, real, mask = c.bits.format, c.from_bits.format, c.mask.format
    rounded = f"{c.muladd}(hl_x, {number(1.442695)}, {number(_ROUNDER)})"
    polynomial = reduce(lambda total, term: f"{c.muladd}({total}, hl_x, {term})", map(number, _POLYNOMIAL))
    statements = (
        f"{c.floats} hl_x = ({x})",
        f"{c.words} hl_keep = ~{mask(f'hl_x < {number(-104.0)}')}",
        f"{c.words} hl_over = {mask(f'hl_x > {number(89.0)}')}",
        "hl_x = " + real(f"({bits('hl_x')} & hl_keep & ~hl_over) | ({bits(number(89.0))} & hl_over)"),
        f"{c.words} hl_both = {bits(rounded)}, hl_half = hl_both >> 1",
        # In integers, so that no compiler option cancels the rounding.
        f"{c.floats} hl_n = " + c.from_signed.format(f"hl_both - {bits(number(_ROUNDER))}"),
        *(f"hl_x = {c.muladd}(hl_n, {number(part)}, hl_x)" for part in (-0.693359375, 0.00021219444)),
        f"{polynomial} * {real('hl_half << 23')} * {real('((hl_both - hl_half) << 23) & hl_keep')}",
    )
    return f"__extension__ ({{ {'; '.join(statements)}; }})"
