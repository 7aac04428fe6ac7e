"""Shapes the innermost loops for the processor: interleaved rows, SIMD accumulators and SIMD maths."""

import numpy as np

from hotloop.schedule.actions.lanes import Lanes, accumulated
from hotloop.schedule.actions.unroll import UnrollAndJam
from hotloop.schedule.actions.vector_math import VectorMath
from hotloop.schedule.draft import Draft
from hotloop.schedule.place import find_loop
from hotloop.tree.nodes import Loop
from hotloop.tree.sizes import trips
from hotloop.tree.walk import walk

_HOT = 0.03
"""Smaller shares of the work are not worth the code."""


def fill_registers(draft: Draft) -> None:
    _jam(draft)
    _lanes(draft)
    draft.attempt(VectorMath())


def _hot_loops(draft: Draft, height: int) -> list[tuple[str, float, int]]:
    """The variable, share of the work and trip count of the hot loops with `height` levels of loops inside."""

    def levels(loop: Loop) -> int:
        return max(
            (
                1 + sum(isinstance(n, Loop) for n in around)
                for node, around in walk(loop.body)
                if isinstance(node, Loop)
            ),
            default=0,
        )

    return [
        (node.var, share, trips(node, draft.values(around)))
        for node, around in walk(draft.tree.body)
        if isinstance(node, Loop) and levels(node) == height and (share := draft.share(node, around)) >= _HOT
    ]


def _jam(draft: Draft) -> None:
    for height in (2, 1):
        hot = [found for found in _hot_loops(draft, height) if found[2] >= 8]
        usual = draft.pick(f"unroll and jam at height {height}", (1, 4), 0.85 / height) if hot else 1
        for var, share, _ in hot:
            if (factor := draft.pick(f"jam {var}", (usual, 4, 2, 8, 1), share * 0.5 / height)) > 1:
                draft.attempt(UnrollAndJam(var, factor))


def _lanes(draft: Draft) -> None:
    for var, share, count in _hot_loops(draft, 0):
        place = find_loop(draft.tree, var)
        dtypes = [np.dtype(draft.tree.arrays[target.array].dtype) for target in accumulated(place)]
        # The compiler reorders integer sums by itself.
        if count < 8 or not any(dtype.kind in "fc" for dtype in dtypes):
            continue
        width = 128 // max(dtype.itemsize for dtype in dtypes)
        while width > 4 and (width * 6 > count or width * len(dtypes) > 64):
            width //= 2
        if (
            width := draft.pick(f"lanes of {var}", (width, max(width // 2, 2), width * 2, 1), share * 0.6)
        ) > 1:
            draft.attempt(Lanes(var, width))
