"""The shape of the block of results that stays in registers."""

import math

_THIN = {(2, 4): 1.3, (8, 1): 1.3, (1, 4): 2.0}
_BLOCKS = {
    16: {(6, 2): 1.0, (5, 2): 1.02, (4, 2): 1.12, (3, 3): 1.15, **_THIN},
    32: {(6, 4): 1.0, (8, 3): 1.0, (7, 3): 1.0, (5, 4): 1.02, (8, 2): 1.03, (4, 4): 1.05, **_THIN},
}
"""By the number of vector registers: rows and vectors, with the relative time of an update."""


def blocks(rows: int, columns: list[int], lanes: int, vector_bytes: int) -> list[tuple[int, int]]:
    """Heights and widths, the best first. A block at an edge also computes results that do not exist."""
    costs = _BLOCKS[32 if vector_bytes == 64 else 16]

    def cost(block: tuple[int, int]) -> float:
        height, width = block[0], block[1] * lanes
        padded = sum(math.ceil(each / width) * width / each for each in columns)
        return costs[block] * math.ceil(rows / height) * height * padded

    return [(height, vectors * lanes) for height, vectors in sorted(costs, key=cost)[:3]]
