"""Hints at what GCC's -O3 does to a loop before it vectorises it.

It unrolls short inner loops completely, and swaps perfectly nested ones where that shortens the strides.
"""

import math

from hotloop.costmodel.iteration import Iteration, pattern
from hotloop.costmodel.statements import Region
from hotloop.tree.affine import constant, sub
from hotloop.tree.expr import mentioned
from hotloop.tree.nodes import Loop

# GCC's max-completely-peel-times and max-completely-peeled-insns. It expects a third to fold away.
_MOST_COPIES, _MOST_INSTRUCTIONS = 17, 200 * 3 / 2
_MOST_GAIN = 6.0


def hints(region: Region, iteration: Iteration) -> dict[str, float]:
    instructions = sum(iteration.operations.values()) + iteration.hoisted + 2 * len(iteration.accesses)
    kept, copies = region, 1.0
    while _is_short(kept) and kept.parent and kept.parent.node and not region.regions:
        if instructions * copies * kept.inside.levels[-1].trips > _MOST_INSTRUCTIONS:
            break
        kept, copies = kept.parent, copies * kept.inside.levels[-1].trips
    level = len(kept.inside.levels) - len(region.inside.levels) - 1
    patterns = [pattern(access, level) for access, _ in iteration.accesses]
    return {
        "copies": math.log2(max(copies, 1)),
        "kept_trips": math.log2(kept.inside.levels[-1].trips) / 4 if kept.node else 0,
        "kept_innermost": all(_is_short(inner) for inner in list(kept.walk())[1:]),
        **{f"kept_{how}": patterns.count(how) / max(len(patterns), 1) for how in ("fixed", "next", "near")},
        "swap_gain": _swap_gain(kept, iteration, level),
    }


def _is_short(region: Region) -> bool:
    loop = region.node
    if not isinstance(loop, Loop) or loop.parallel:
        return False
    return constant(sub(loop.stop, loop.start)) is not None and region.inside.levels[-1].trips <= _MOST_COPIES


def _swap_gain(region: Region, iteration: Iteration, level: int) -> float:
    """The logarithm of the loop's summed strides over those of the loop directly around it."""
    outer, loop = region.parent, region.node
    if not (outer and isinstance(outer.node, Loop) and isinstance(loop, Loop)) or outer.node.parallel:
        return 0.0
    is_bound = outer.node.var in mentioned(loop.start) | mentioned(loop.stop)
    if len(outer.regions) > 1 or outer.statements or loop.parallel or loop.simd or is_bound:
        return 0.0
    own, other = (sum(abs(access.strides[n]) for access, _ in iteration.accesses) for n in (level, level - 1))
    return min(math.log2(own / max(other, 1)), _MOST_GAIN) if math.inf > own > max(other, 1) else 0.0
