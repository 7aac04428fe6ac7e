"""Sends large matrix products to BLAS, also those written as loops, and opens other calls up as loops."""

from hotloop.schedule.action import require
from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.actions.library import Library, implementations
from hotloop.schedule.actions.product import Product
from hotloop.schedule.cursor import find_call, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.passes.splitting import isolate
from hotloop.schedule.passes.temporaries import inline_temporaries
from hotloop.tree.expr import ONE, loads
from hotloop.tree.nodes import Assign, Body, Call, Loop
from hotloop.tree.reductions import update_operator
from hotloop.tree.sizes import elements, trips, work
from hotloop.tree.walk import walk

SMALL_PRODUCT = 16**3
_NARROW = 8
"""With a side below this, a product is bound by memory, and loops can fuse with their neighbours."""


def open_calls(draft: Draft) -> None:
    """All but products."""
    calls = [node for node, _ in walk(draft.tree.body) if isinstance(node, Call) and not _is_product(node)]
    for call in calls:
        known = [name for name in ("loops", "OpenBLAS") if name in _usable(draft, call)]
        any(draft.attempt(Library(call.label, name)) for name in known)
    if calls:
        draft.attempt(Clean())
    inline_temporaries(draft)


def choose_products(draft: Draft) -> None:
    if draft.target.blas:
        _recognise(draft)
    calls = [
        (node, around)
        for node, around in walk(draft.tree.body)
        if isinstance(node, Call) and _is_product(node)
    ]
    for call, around in calls:
        known = _usable(draft, call)
        matrices = sum(sum(size != ONE for size in operand.shape) > 1 for operand in call.operands)
        if len(known) == 2:
            result = next(operand for operand in call.operands if operand.written)
            batch = elements(result.shape[:-2], draft.values(around))
            is_large = matrices == 3 and work(call, draft.values(around)) / batch**1.5 > SMALL_PRODUCT
            kind, usual = ("large", known) if is_large else ("small and vector", known[::-1])
            default = draft.pick(f"{kind} products", usual, 0.4)
            weight = draft.share(call, around) / 2
            known = [
                draft.pick("implementation", [default, *known], weight, find_call(draft.tree, call.label)[0]),
                *known,
            ]
        any(draft.attempt(Library(call.label, name)) for name in known)
    if calls:
        draft.attempt(Clean())
        inline_temporaries(draft)


def _is_product(call: Call) -> bool:
    return call.kind in ("MatMul", "Dot")


def _usable(draft: Draft, call: Call) -> list[str]:
    return [n for n in implementations(call) if n == "loops" or (n == "OpenBLAS" and draft.target.blas)]


def _recognise(draft: Draft) -> None:
    for node, around in list(walk(draft.tree.body)):
        band = [outer for outer in around[-3:] if isinstance(outer, Loop)]
        if not (isinstance(node, Assign) and len(band) == 3 and band[-1].body == (node,)):
            continue
        matrices = [load for load in loads(node.value) if len(load.index) > 1 and load != node.target]
        if len(matrices) == 2 and update_operator(draft.tree, node) == "+" and _is_large(draft, band, around):
            before, cursor = draft.candidate, find_loop(draft.tree, band[2].var)
            with draft.all_or_nothing():
                isolate(draft, band[1].var, band[2].var)
                outer = isolate(draft, band[0].var, band[2].var)
                draft.apply(Product(outer))
                require(draft.pick("product", (True, False), 0.3, cursor), "loops were asked for")
            if draft.candidate is not before:
                draft.attempt(Clean())


def _is_large(draft: Draft, band: list[Loop], around: Body) -> bool:
    first, second, third = (trips(loop, draft.values(around)) for loop in band)
    return min(first, second, third) >= _NARROW and first * second * third > 8 * SMALL_PRODUCT
