"""Sends large matrix products to BLAS, and opens the other library calls up as loops."""

from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.actions.factor_out import FactorOut
from hotloop.schedule.actions.library import Library, implementations
from hotloop.schedule.draft import Draft
from hotloop.tree.expr import ONE
from hotloop.tree.nodes import Call
from hotloop.tree.sizes import work
from hotloop.tree.walk import walk

SMALL_PRODUCT = 16**3


def choose_libraries(draft: Draft) -> None:
    calls = [(node, around) for node, around in walk(draft.tree.body) if isinstance(node, Call)]
    for call, around in calls:
        known = [
            name
            for name in implementations(call)
            if name == "loops" or (name == "OpenBLAS" and draft.target.blas)
        ]
        if not known:
            continue
        matrices = sum(sum(size != ONE for size in operand.shape) > 1 for operand in call.operands)
        is_large = (
            call.kind == "MatMul" and matrices == 3 and work(call, draft.values(around)) > SMALL_PRODUCT
        )
        if len(known) == 2:
            kind, usual = ("large", known) if is_large else ("small and vector", known[::-1])
            default = draft.pick(f"{kind} products", usual)
            known = [
                draft.pick(
                    f"implementation of {call.label}", [default, *known], draft.share(call, around) / 2
                ),
                *known,
            ]
        if known[0] == "OpenBLAS":
            while draft.attempt(FactorOut(call.label)):
                pass
        any(draft.attempt(Library(call.label, name)) for name in known)
    if calls:
        draft.attempt(Clean())
