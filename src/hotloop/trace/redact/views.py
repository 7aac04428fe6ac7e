"""Where views lie in their tensors. `table[user]` has the index as an argument and in its result's offset."""

from collections import Counter
from typing import Any

from hotloop.trace.et.values import tensors

_BY_SHAPE = ("split", "chunk", "unbind", "diagonal", "imag")
"""The places of these operators' results follow from the shapes."""
Tensor = list[Any]


class Views:
    """A view keeps its size, and one that begins where its tensor does stays there. The others are placed by
    how many have been taken of that storage, so that they stay apart and inside it."""

    def __init__(self) -> None:
        self._offsets: dict[tuple[int, int, int], int] = {}
        self._taken: Counter[int] = Counter()

    def _turn(self, storage: int, counts: bool) -> int:
        self._taken[storage] += counts
        return self._taken[storage] if counts else 1

    def place(
        self, given: dict[str, Any], shape: list[int], storage: int, counts: bool
    ) -> tuple[dict[str, int], int]:
        """The arguments that place a `select`, `slice`, `narrow` or the like, and its real place."""
        size = given.get("input_sizes", shape)[given["dim"]]
        if "index" in given:
            real = given["index"] % size
            return {"index": real and 1 + (self._turn(storage, counts) - 1) % (size - 1)}, real
        if "length" in given:
            real, span = range(size + 1)[given["start"] - (given["start"] < 0)], given["length"]
        else:
            first, last = (each if type(each) is int else None for each in (given["start"], given["end"]))
            picked = range(size)[first : last : given["step"]]
            real, span = picked.start, picked[-1] - picked.start + 1 if picked else 0
        start = real and min(self._turn(storage, counts) * max(span, 1), size - span)
        return {"start": start} | ({} if "length" in given else {"end": start + span}), real

    def move(
        self, name: str, inputs: list[Any], outputs: list[Any], shift: tuple[int, int] | None, counts: bool
    ) -> bool:
        """Rewrites the tensors' offsets, and says whether there were any. `shift` is the real place of the
        view that this op takes and the one that it got. Only outermost ops, which are replayed, `count`."""
        given, moved = [], False
        for tensor in tensors(inputs):
            given.append((tensor, tensor[2]))
            if tensor[2]:
                tensor[2], moved = self._known(tensor, counts), True
        for tensor in tensors(outputs):
            if not (tensor[2] or (counts and tensor[1] in self._taken)):
                continue
            bases = [(offset, each[2]) for each, offset in given if each[1] == tensor[1]]
            if not bases and counts:
                self._taken.pop(tensor[1], None)
            if not (offset := tensor[2]):
                continue
            old, new = next((each for each in bases if each[0] == offset), bases[0] if bases else (0, 0))
            if offset == old:
                placed = new
            elif shift and shift[0]:
                placed = new + (offset - old) // shift[0] * shift[1]
            elif bases and any(word in name for word in _BY_SHAPE):
                placed = new + offset - old
            else:
                placed = self._known(tensor, counts)
            if counts:
                self._offsets[tensor[1], offset, tensor[3]] = placed
            tensor[2], moved = placed, True
        return moved

    def _known(self, tensor: Tensor, counts: bool) -> int:
        """A view may have been taken before the recording began."""
        key = tensor[1], tensor[2], tensor[3]
        if key not in self._offsets and counts:
            self._offsets[key] = min(self._turn(tensor[1], counts), tensor[2])
        return self._offsets.get(key, 0)
