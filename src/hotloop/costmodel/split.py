"""Which programs train the model, which choose its epoch, and which only judge it."""

import hashlib
from typing import Literal

Split = Literal["train", "validation", "test"]
SHIPPED_SEED = 0
"""Fine-tuning keeps the split of the shipped model, or it would be judged on programs that it knows."""


def split_of(program: str, seed: int, validation: float, test: float) -> Split:
    """Depends on the program's name alone, so adding programs moves none of the others."""
    digest = hashlib.sha256(f"{seed}:{program}".encode()).digest()
    point = int.from_bytes(digest[:8], "big") / 2**64
    return "test" if point < test else "validation" if point < test + validation else "train"
