"""Transposes the arrays that the innermost loops would walk with a stride."""

import math
from collections import Counter

from hotloop.schedule.actions.layout import Pack, Transpose
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import is_innermost
from hotloop.tree.affine import coefficient
from hotloop.tree.expr import Load
from hotloop.tree.nodes import Body, Loop
from hotloop.tree.sizes import elements, trips
from hotloop.tree.walk import accesses, storage, walk, written

_REUSE = 8
"""How often each element has to be read to pay for its copy."""


def choose_layouts(draft: Draft) -> None:
    votes: Counter[tuple[str, int]] = Counter()
    packs: dict[tuple[str, int], list[str]] = {}
    for node, around in walk(draft.tree.body):
        if not (isinstance(node, Loop) and is_innermost(node)):
            continue
        share = draft.share(node, around)
        for load in dict.fromkeys(load for inner, _ in walk(node.body) for load, _ in accesses(inner)):
            slopes = [coefficient(index, node.var) for index in load.index]
            if len(slopes) > 1 and slopes.count(0) == len(slopes) - 1 and 1 in slopes:
                key = load.array, slopes.index(1)
                votes[key] += share  # type: ignore[assignment]
                if loop := packing_loop(draft, (*around, node), load):
                    packs.setdefault(key, []).append(loop.var)
    done = set()
    for (name, axis), share in votes.most_common():
        array = draft.tree.arrays[name]
        if axis == len(array.shape) - 1 or name in done or share < 0.02:
            continue
        usual = share > 1.5 * votes[name, len(array.shape) - 1]
        if array.role == "temporary" and draft.pick(
            f"transpose {name}", (usual, not usual), min(share, 1) * 0.5
        ):
            done |= {name} if draft.attempt(Transpose(name, axis)) else set()
        for var in dict.fromkeys(packs.get((name, axis), ())) if name not in done else ():
            if draft.pick(f"pack {name} for {var}", (True, False), min(share, 1) * 0.3):
                draft.attempt(Pack(var, name, axis))


def packing_loop(draft: Draft, around: Body, load: Load) -> Loop | None:
    """The outermost of the loops around a load that leaves its array alone, if it reads that often enough."""
    tree = draft.tree
    for depth, loop in enumerate(around):
        changed = {storage(tree, name) for name in written((loop,))}
        if isinstance(loop, Loop) and storage(tree, load.array) not in changed:
            values = draft.values(around)
            reads = math.prod(trips(each, values) for each in around[depth:] if isinstance(each, Loop))
            return loop if reads >= _REUSE * elements(tree.arrays[load.array].shape, values) else None
    return None
