"""Which programs train the model, which choose its epoch, and which only judge it."""

import hashlib
from typing import Literal

Split = Literal["train", "validation", "test"]
SEARCHED = "search "
"""Begins the name of a user's own search. These are too few to spare one, and always train."""
SHIPPED_TEST_SHARE = 0.15


def split_of(program: str, validation: float, test: float) -> Split:
    """Depends on the program's name alone, so that all models, the shipped one too, have the same split."""
    if program.startswith(SEARCHED):
        return "train"
    point = position_of(program)
    return "test" if point < test else "validation" if point < test + validation else "train"


def position_of(program: str) -> float:
    """Evenly spread between 0 and 1."""
    return int.from_bytes(hashlib.sha256(f"0:{program}".encode()).digest()[:8], "big") / 2**64
