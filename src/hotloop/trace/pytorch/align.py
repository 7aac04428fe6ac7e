"""Aligning two nearly equal sequences of names, of which the second may go on far longer."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence

_RUN = 3
"""So many names in a row must agree before the sequences count as in step again."""
_REACH = 256
"""The most names to skip on either side. A longest common subsequence has no such bound, and finds any
short trace scattered through a long one."""
_STARTS = 64


def align(
    first: Sequence[Hashable], second: Sequence[Hashable], hint: int | None = None
) -> list[tuple[int, int]]:
    """Pairs of positions, ascending. `hint` is where in `second` the start of `first` is likely to be."""
    places: dict[tuple[Hashable, ...], list[int]] = defaultdict(list)
    for position, run in enumerate(zip(*(second[n:] for n in range(_RUN)), strict=False)):
        places[run].append(position)

    def starts() -> list[int]:
        """Those that the rarest of the opening runs suggests."""
        found = ((n, places.get(tuple(first[n : n + _RUN]), [])) for n in range(min(len(first), _REACH)))
        offset, rarest = min(
            (each for each in found if each[1]), key=lambda each: len(each[1]), default=(0, [])
        )
        return [position - offset for position in rarest[:_STARTS]]

    best: list[tuple[int, int]] = []
    for start in dict.fromkeys(max(each, 0) for each in (hint, 0, *starts()) if each is not None):
        best = max(best, _walk(first, second, places, start), key=len)
        if len(best) >= 0.98 * min(len(first), len(second)):
            break
    return best


def _walk(
    first: Sequence[Hashable],
    second: Sequence[Hashable],
    places: dict[tuple[Hashable, ...], list[int]],
    j: int,
) -> list[tuple[int, int]]:
    pairs: list[tuple[int, int]] = []
    i = 0
    while i < len(first) and j < len(second):
        if first[i] == second[j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
            continue
        if i - len(pairs) > len(first) / 2:
            break
        cost, jump = 2 * _REACH, (1, 1)
        for skipped in range(_REACH):
            if skipped >= cost:
                break
            found = places.get(tuple(first[i + skipped : i + skipped + _RUN]), [])
            if (index := bisect_left(found, j)) < len(found) and skipped + found[index] - j < cost:
                cost, jump = skipped + found[index] - j, (skipped, found[index] - j)
        if cost == 2 * _REACH and len(first) - i > _REACH:
            jump = (_REACH, _REACH)
        elif cost == 2 * _REACH and min(len(first) - i, len(second) - j) <= 2 * _RUN:
            jump = (0, 1) if first[i] in second[j : j + _RUN] else (1, 0)  # Too near the end for a run.
        i, j = i + jump[0], j + jump[1]
    return pairs
