"""Which programs train the model, which choose its epoch, and which only judge it."""

import hashlib
from typing import Literal

Split = Literal["train", "validation", "test"]


def split_of(program: str, validation: float, test: float) -> Split:
    """Depends on the program's name alone, so that all models, the shipped one too, have the same split."""
    point = position_of(program)
    return "test" if point < test else "validation" if point < test + validation else "train"


def position_of(program: str) -> float:
    """Evenly spread between 0 and 1."""
    return int.from_bytes(hashlib.sha256(f"0:{program}".encode()).digest()[:8], "big") / 2**64
