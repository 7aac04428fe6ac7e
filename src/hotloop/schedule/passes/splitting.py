"""Loop moves that first split off whatever is in their way."""

from collections.abc import Sequence

from hotloop.schedule.action import require
from hotloop.schedule.actions.fission import Fission
from hotloop.schedule.actions.interchange import Interchange
from hotloop.schedule.cursor import find_loop
from hotloop.schedule.draft import Draft
from hotloop.tree.nodes import Loop
from hotloop.tree.walk import loops


def isolate(draft: Draft, var: str, inner: str) -> str:
    """Splits the loop until the part that holds `inner` holds nothing else; returns that part's variable."""
    loop = find_loop(draft.tree, var).loop
    holds = [any(each.var == inner for each in loops((node,))) for node in loop.body]
    require(any(holds) and isinstance(loop.body[holds.index(True)], Loop), "a branch is in the way")
    at = holds.index(True)
    if at + 1 < len(loop.body):
        draft.apply(Fission(var, at + 1))
    if not at:
        return var
    draft.apply(Fission(var, at))
    cursor = find_loop(draft.tree, var)
    second = cursor.siblings[cursor.position + 1]
    assert isinstance(second, Loop)
    return second.var


def sink(draft: Draft, var: str, past: str) -> bool:
    """Moves the loop `var` inside the loop `past`, or changes nothing."""
    before = draft.candidate
    with draft.all_or_nothing():
        while any(inner.var == past for inner in loops(find_loop(draft.tree, var).loop.body)):
            var = isolate(draft, var, past)
            draft.apply(Interchange(var))
    return draft.candidate is not before


def reorder(draft: Draft, path: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Puts nested loops into the `wanted` order, and gives their new variables. Raises IllegalError."""
    order, names = list(path), {var: var for var in path}
    for place in reversed(range(len(order))):
        for at in range(order.index(wanted[place]), place):
            outer, inner = order[at : at + 2]
            names[outer] = isolate(draft, names[outer], names[inner])
            draft.apply(Interchange(names[outer]))
            order[at : at + 2] = inner, outer
    return [names[var] for var in order]
