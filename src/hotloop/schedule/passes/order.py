"""Makes the loop innermost that walks memory best and that SIMD can use."""

from collections.abc import Mapping

from hotloop.schedule.action import require
from hotloop.schedule.actions.fission import Fission
from hotloop.schedule.actions.interchange import Interchange
from hotloop.schedule.draft import Draft
from hotloop.schedule.passes.fusion import fuse_loops
from hotloop.schedule.place import find_loop
from hotloop.tree.expr import Load, names
from hotloop.tree.nodes import Assign, Loop, Tree
from hotloop.tree.reductions import update_operator
from hotloop.tree.sizes import stride, trips
from hotloop.tree.walk import accesses, loops, walk

_REACH = 4
"""How many loops around an innermost one may take its place."""
_WORTH_IT = 0.75
_NEGLIGIBLE = 0.005


def order_loops(draft: Draft) -> None:
    before = draft.candidate
    eagerness = draft.pick("loop order", (_WORTH_IT, 0.0), 0.8)
    for var in [loop.var for loop in loops(draft.tree.body) if not loops(loop.body)]:
        place = find_loop(draft.tree, var)
        band = [place.loop]
        for outer in place.around[::-1][:_REACH]:
            if not isinstance(outer, Loop) or outer.parallel:
                break
            band.append(outer)
        share = draft.share(place.loop, place.around)
        if len(band) == 1 or share < _NEGLIGIBLE:
            continue
        values = draft.values((*place.around, place.loop))
        costs = {loop.var: _cost_as_innermost(draft.tree, place.loop, loop, values) for loop in band}
        costs[var] *= eagerness
        ranked = sorted(costs, key=costs.__getitem__)
        for choice in (draft.pick(f"innermost loop at {var}", ranked[:3], share * 0.7), *ranked):
            if choice == var or _sunk(draft, choice, var):
                break
    if draft.candidate is not before:
        fuse_loops(draft)


def _cost_as_innermost(tree: Tree, nest: Loop, loop: Loop, values: Mapping[str, int]) -> float:
    """The relative cost of one execution of the body of `nest`, were `loop` the loop right around it."""
    statements = [node for node, _ in walk(nest.body)]
    elements = {load for node in statements for load, _ in accesses(node) if load.index}
    steps = [stride(load, tree.arrays[load.array], loop.var, values) for load in elements]
    cost = 1.0 + sum(4 if step is None or abs(step) > 1 else abs(step) for step in steps)
    for node in statements:
        if not isinstance(node, Assign):
            continue
        if any(_follows(load, node.target, loop.var) for load in elements):
            cost += 3 * len(elements) + 6
        elif update_operator(tree, node) and (loop is nest or node.target.index):
            cost += 0 if any(loop.var in names(index) for index in node.target.index) else 1
    return cost * (1 + 8 / trips(loop, values))


def _follows(load: Load, target: Load, var: str) -> bool:
    """Whether `load` reads what a neighbouring iteration of `var` stores to `target`."""
    if load.array != target.array:
        return False
    differing = [(a, b) for a, b in zip(load.index, target.index, strict=True) if a != b]
    return bool(differing) and all(var in names(a) and var in names(b) for a, b in differing)


def _sunk(draft: Draft, var: str, innermost: str) -> bool:
    """Moves the loop `var` inside `innermost`, splitting off whatever is in the way."""
    before = draft.candidate
    with draft.all_or_nothing():
        while True:
            loop = find_loop(draft.tree, var).loop
            holds = [any(inner.var == innermost for inner in loops((node,))) for node in loop.body]
            if not any(holds):
                break
            at = holds.index(True)
            require(isinstance(loop.body[at], Loop), "a branch is in the way")
            if at + 1 < len(loop.body):
                draft.apply(Fission(var, at + 1))
            if at:
                draft.apply(Fission(var, at))
                place = find_loop(draft.tree, var)
                var = place.siblings[place.position + 1].var  # type: ignore[union-attr]
            draft.apply(Interchange(var))
    return draft.candidate is not before
