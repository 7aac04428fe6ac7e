"""The loops that GCC is known to vectorise wrongly. Both code generators build around them."""

from collections import Counter

from hotloop.tree.affine import coefficient, constant, sub
from hotloop.tree.expr import is_cast, loads, mentioned
from hotloop.tree.nodes import Assign, Body, If, Loop
from hotloop.tree.walk import accesses, loops, walk

KEEP_BRANCHES = '#pragma GCC optimize("no-tree-loop-if-convert")\n'
KEEP_SCALAR = '#pragma GCC optimize("no-tree-loop-vectorize")\n'
PRAGMAS = (KEEP_BRANCHES, KEEP_SCALAR)

_UNROLLED_TRIPS = 17


def masks_wrongly(body: Body) -> bool:
    """Whether a branch touches an array in a loop that GCC unrolls before it vectorises the loop around.

    With AVX2 or AVX-512, GCC 12.2 and 13.4 then mix up the masks of the copies.
    """
    for node, around in walk(body):
        nest = [outer for outer in around if isinstance(outer, Loop)]
        if len(nest) > 1 and isinstance(around[-1], If) and any(load.index for load, _ in accesses(node)):
            length = constant(sub(nest[-1].stop, nest[-1].start))
            if length is not None and length / nest[-1].step <= _UNROLLED_TRIPS:
                return True
    return False


def reorders_wrongly(body: Body) -> bool:
    """Whether a loop's statements update neighbouring elements that its next iteration updates again.

    GCC 12.2 takes `t[i]`, `t[i + 1]`, `t[i - 2]` and `t[i - 1]` with a step of 2 for one group of stores.
    """
    return any(_overlaps(loop) for loop in loops(body) if not loops(loop.body))


def _overlaps(loop: Loop) -> bool:
    stores = {node.target for node, _ in walk(loop.body) if isinstance(node, Assign) and node.target.index}
    for first in stores:
        stride = (coefficient(first.index[-1], loop.var) or 0) * loop.step
        for other in stores if abs(stride) > 1 else ():
            if (other.array, other.index[:-1]) == (first.array, first.index[:-1]):
                distance = constant(sub(other.index[-1], first.index[-1]))
                if distance and distance % stride == 0:
                    return True
    return False


def sums_wrongly(body: Body) -> bool:
    """Whether a loop has several signed totals that it updates in another type, as C does for int8 and int16.

    GCC 12.2 loses terms when it puts such totals into one vector.
    """
    totals: Counter[int] = Counter()
    for node, around in walk(body):
        if not (isinstance(node, Assign) and is_cast(node.value) and node.value.op.startswith("int")):
            continue
        if node.target not in loads(node.value):
            continue
        copies, moving = 1, set().union(*map(mentioned, node.target.index))
        for loop in (outer for outer in reversed(around) if isinstance(outer, Loop)):
            if loop.var not in moving:
                totals[id(loop)] += copies
            length = constant(sub(loop.stop, loop.start))
            if length is None or length / loop.step > _UNROLLED_TRIPS:
                break
            copies += loop.var in moving
    return any(count > 1 for count in totals.values())


def avoided(body: Body) -> list[str]:
    """GCC's passes that must not run on this code."""
    return ["tree-loop-if-convert"] * masks_wrongly(body) + ["tree-loop-vectorize"] * (
        reorders_wrongly(body) or sums_wrongly(body)
    )


def pragmas(body: Body) -> str:
    return "".join(f'#pragma GCC optimize("no-{name}")\n' for name in avoided(body))
