"""How long an iteration waits for the one before it. A guess for the model, never for legality."""

from dataclasses import dataclass

from hotloop.costmodel.position import IRREGULAR
from hotloop.costmodel.statements import Statement, classify
from hotloop.tree.expr import Expr, Load, Op
from hotloop.tree.nodes import Assign

_CYCLES = {
    "add": 3, "multiply": 3, "divide": 13, "root": 18, "remainder": 20, "extreme": 2, "compare": 2,
    "select": 3, "bitwise": 1, "convert": 1, "exponential": 40, "trigonometric": 50, "power": 70,
    "function": 60,
}  # fmt: skip
_FARTHEST = 16
"""In iterations. A value from further back is ready in time."""


@dataclass
class Chains:
    """Cycles per iteration."""

    reduction: float = 0.0
    """Through an element that the loop updates again and again."""
    recurrence: float = 0.0
    """Through a neighbouring element that an earlier iteration wrote."""
    accumulators: int = 0
    distance: float = _FARTHEST
    """In iterations, of the nearest recurrence."""


def find_chains(statements: list[Statement], level: int) -> Chains:
    """Those of the loop at `level`, counted from the innermost one, which is -1."""
    assignments = [each for each in statements if isinstance(each.node, Assign)]
    stores = {each.accesses[-1].load: each.accesses[-1] for each in assignments}
    carried: dict[Load, tuple[Load, float]] = {}
    for access in (access for each in assignments for access in each.accesses if not access.written):
        stride = access.strides[level]
        if stride == 0 and access.load in stores:
            carried[access.load] = access.load, 0
        elif 0 < abs(stride) < IRREGULAR:
            for store in stores.values():
                distance = (store.address - access.address) / stride
                if (
                    store.array == access.array
                    and store.strides[level] == stride
                    and 1 <= distance < _FARTHEST
                ):
                    carried[access.load] = store.load, distance

    ready: dict[Load, dict[Load, float]] = {}

    def delays(expr: Expr, integer: bool) -> dict[Load, float]:
        """The cycles from each carried value to the expression's."""
        if isinstance(expr, Load):
            return ready.get(expr, {expr: 0.0} if expr in carried else {})
        found: dict[Load, float] = {}
        if isinstance(expr, Op):
            kind = classify(expr) or "bitwise"
            cycles = 1 if integer and kind in ("add", "extreme", "select") else _CYCLES[kind]
            for argument in expr.args:
                for source, delay in delays(argument, integer).items():
                    found[source] = max(found.get(source, 0), delay + cycles)
        return found

    for each in assignments if carried else ():
        assert isinstance(each.node, Assign)
        ready[each.node.target] = delays(each.node.value, "int" in each.dtype)
    chains = Chains()
    for source, (target, distance) in carried.items():
        delay = ready[target].get(source)
        if distance:
            chains.recurrence = max(chains.recurrence, (delay or 0) / distance)
            chains.distance = min(chains.distance, distance)
        elif delay is not None:
            chains.reduction = max(chains.reduction, delay)
            chains.accumulators += 1
    return chains
