"""The memory of a graph's temporaries: how they share it, and where it waits between calls."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

_ALIGNMENT, _GAP = 64, 192
"""The gap keeps buffers whose sizes are powers of two out of each other's cache sets."""
_idle: deque[tuple[np.ndarray, int]] = deque()


@dataclass(eq=False)
class Pool:
    """Buffers that are never alive together."""

    name: str
    """The variable that holds its offset."""
    typical: int = 0
    sizes: dict[int | str, None] = field(default_factory=dict)


class Pools:
    def __init__(self) -> None:
        self._all: list[Pool] = []
        self._free: list[Pool] = []

    def take(self, size: int | str, typical: int) -> Pool:
        """In bytes. Of those that fit about as well, the one that was used last is still in cache."""
        fitting = [pool for pool in self._free if pool.typical >= typical]
        if self._free:
            least = min((pool.typical for pool in fitting), default=0)
            near = [pool for pool in fitting if pool.typical <= 2 * least]
            self._free.remove(pool := near[-1] if near else max(self._free, key=lambda pool: pool.typical))
        else:
            self._all.append(pool := Pool(f"pool{len(self._all)}"))
        pool.typical, pool.sizes[size] = max(pool.typical, typical), None
        return pool

    def give_back(self, pool: Pool) -> None:
        self._free.append(pool)

    def lines(self) -> list[str]:
        """Python's source. It sets each pool's variable, and `end`."""
        lines = ["end = 0"]
        for pool in self._all:
            largest = f"max(0, {', '.join(map(str, pool.sizes))})"
            lines += [f"{pool.name} = end", f"end += -(-{largest} // {_ALIGNMENT}) * {_ALIGNMENT} + {_GAP}"]
        return lines


def borrow(size: int) -> tuple[np.ndarray, int]:
    """Memory, and an aligned address in it. All graphs share it, but not two calls at once."""
    try:
        if (found := _idle.pop())[0].size >= size + _ALIGNMENT:
            return found
    except IndexError:
        pass
    memory = np.empty(size + size // 8 + _ALIGNMENT, np.uint8)
    return memory, -(-memory.ctypes.data // _ALIGNMENT) * _ALIGNMENT


give_back = _idle.append
