"""Updates whose order does not matter, apart from rounding."""

from dataclasses import dataclass

from hotloop.tree.expr import Const, Expr, Load, Op, cast, loads, mentioned
from hotloop.tree.nodes import Assign, Body, Loop, Node, Tree
from hotloop.tree.types import dtype_of, is_integer
from hotloop.tree.walk import children, storage, usage, walk, written

_IDENTITIES = {"+": 0, "*": 1, "|": 0, "^": 0}
_IDEMPOTENT = ("min", "max", "&")


@dataclass(frozen=True)
class Reduction:
    operator: str
    updates: tuple[Assign, ...]

    def start(self, target: Load, dtype: str) -> Expr:
        """What a partial result starts from. Where counting twice does no harm, that is the target itself."""
        if self.operator in _IDEMPOTENT:
            return target
        return cast(dtype, neutral_sum(dtype) if self.operator == "+" else Const(_IDENTITIES[self.operator]))


def neutral_sum(dtype: str) -> Const:
    """Adding 0.0 would turn -0.0 into 0.0."""
    return Const(-0.0 if dtype.startswith("float") else 0)


def _chain(value: Expr, operator: str) -> list[Expr]:
    """The operands of `a op b op ...`. What is subtracted is wrapped, so it never passes for the target."""
    if isinstance(value, Op) and value.op == operator:
        return [part for arg in value.args for part in _chain(arg, operator)]
    if isinstance(value, Op) and value.op == "-" and operator == "+":
        return [*_chain(value.args[0], operator), Op("neg", value.args[1:])]
    return [value]


def update_operator(tree: Tree, node: Node) -> str | None:
    """The operator of `target = target op x`, if associative and commutative in the target's type."""
    if not isinstance(node, Assign) or not isinstance(node.value, Op):
        return None
    dtype, value = tree.arrays[node.target.array].dtype, node.value
    if value == cast(dtype, value) and isinstance(value.args[0], Op):
        value = value.args[0]
    operator = "+" if value.op == "-" else value.op
    parts = _chain(value, operator)
    if (
        operator not in (*_IDENTITIES, *_IDEMPOTENT)
        or dtype == "bool"
        or loads(value).count(node.target) != 1
    ):
        return None
    if node.target not in parts:
        return None
    if "int" not in dtype:
        return operator
    # Truncating or wrapping after each step is not associative, except modulo the type's range.
    if operator in ("min", "max"):
        return operator if all(dtype_of(part, tree) == dtype for part in parts) else None
    return (
        operator if all(is_integer(part, tree) or dtype_of(part, tree) == "bool" for part in parts) else None
    )


def reductions(tree: Tree, body: Body) -> dict[str, Reduction]:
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
        name: Reduction(updates[0][0], tuple(node for _, node in updates))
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
