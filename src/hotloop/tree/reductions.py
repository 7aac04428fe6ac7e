"""Updates whose order does not matter, apart from rounding."""

from dataclasses import dataclass

from hotloop.tree.dtypes import holds, itemsize, kind
from hotloop.tree.expr import Expr, Load, Op, is_cast, loads, mentioned, uncast
from hotloop.tree.nodes import Assign, Body, Loop, Node, Tree
from hotloop.tree.types import dtype_of, narrowest, number, value_of
from hotloop.tree.walk import children, storage, usage, walk, written

_IDENTITIES = {"+": 0, "*": 1, "|": 0, "^": 0}
_IDEMPOTENT = ("min", "max", "minimum", "maximum", "&")


@dataclass(frozen=True)
class Accumulation:
    operator: str
    updates: tuple[Assign, ...]

    def start(self, target: Load, dtype: str) -> Expr:
        """What a partial result starts from. Where counting twice does no harm, that is the target itself."""
        if self.operator in _IDEMPOTENT:
            return target
        return neutral_sum(dtype) if self.operator == "+" else number(_IDENTITIES[self.operator], dtype)


def neutral_sum(dtype: str) -> Expr:
    """Adding 0.0 would turn -0.0 into 0.0."""
    return number({"f": -0.0, "c": complex(-0.0, -0.0)}.get(kind(dtype), 0), dtype)


def _keeps(cast: str, dtype: str, operator: str) -> bool:
    """Whether a running result of `dtype` may pass through a cast, at the price of rounding at most."""
    if kind(dtype) in "iu" and operator not in ("min", "max"):
        return kind(cast) in "iu" and itemsize(cast) >= itemsize(dtype)  # The low bits stay.
    return holds(cast, dtype) and (kind(cast) in "iu") == (kind(dtype) in "iu")


def _chain(value: Expr, operator: str, dtype: str) -> list[Expr]:
    """The operands of `a op b op ...`. What is subtracted is wrapped, so it never passes for the target."""
    inner = value
    while is_cast(inner) and _keeps(inner.op, dtype, operator):
        inner = inner.args[0]
    if isinstance(inner, Op) and inner.op == operator:
        return [part for arg in inner.args for part in _chain(arg, operator, dtype)]
    if isinstance(inner, Op) and inner.op == "-" and operator == "+":
        return [*_chain(inner.args[0], operator, dtype), Op("neg", inner.args[1:])]
    return [inner]


def update_operator(tree: Tree, node: Node) -> str | None:
    """The operator of `target = target op x`, if associative and commutative in the target's type."""
    if not isinstance(node, Assign) or not isinstance(value := uncast(node.value), Op):
        return None
    dtype, operator = tree.arrays[node.target.array].dtype, "+" if value.op == "-" else value.op
    if operator not in (*_IDENTITIES, *_IDEMPOTENT) or kind(dtype) in "bV":
        return None
    if operator == "*" and kind(dtype) == "c":
        return None  # The order decides the sign of a zero part, and with it the side of a branch cut.
    parts = _chain(node.value, operator, dtype)
    if node.target not in parts or loads(value).count(node.target) != 1:
        return None
    if operator in ("min", "max") and kind(dtype) in "iu":
        # Wrapping after each step is not associative.
        return operator if all(_fits(tree, part, dtype) for part in parts) else None
    return operator


def _fits(tree: Tree, part: Expr, dtype: str) -> bool:
    if (known := value_of(part)) is not None:
        return bool(value_of(number(known.item(), dtype)).item() == known.item())
    return holds(dtype, dtype_of(narrowest(part, tree), tree))


def reductions(tree: Tree, body: Body) -> dict[str, Accumulation]:
    """The arrays that `body` touches only through updates with one operator."""
    found: dict[str, list[tuple[str, Assign]]] = {}
    for node, _ in walk(body):
        if isinstance(node, Assign) and (operator := update_operator(tree, node)):
            found.setdefault(node.target.array, []).append((operator, node))
    if not found:
        return {}
    reads, writes = usage(body)
    owners = [storage(tree, name) for name in reads.keys() | writes.keys()]
    return {
        name: Accumulation(updates[0][0], tuple(node for _, node in updates))
        for name, updates in found.items()
        if reads[name] == writes[name] == len(updates)
        and owners.count(storage(tree, name)) == 1
        and len({operator for operator, _ in updates}) == 1
    }


def accumulations(tree: Tree) -> list[Assign]:
    """The updates that a loop repeats on one element, with no other kind of store to its array in between."""
    updates = {id(node) for node, _ in walk(tree.body) if update_operator(tree, node)}
    stored: dict[int, set[str]] = {}
    found = []
    for node, around in walk(tree.body):
        if not (isinstance(node, Assign) and id(node) in updates):
            continue
        moving = set().union(*map(mentioned, node.target.index))
        loop = next((n for n in reversed(around) if isinstance(n, Loop) and n.var not in moving), None)
        if loop is None:
            continue
        if id(loop) not in stored:
            others = (n for n, _ in walk(loop.body) if not children(n) and id(n) not in updates)
            stored[id(loop)] = written(tuple(others))
        if node.target.array not in stored[id(loop)]:
            found.append(node)
    return found
