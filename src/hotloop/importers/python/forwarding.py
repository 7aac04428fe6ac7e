"""Removes dead statements, and computes a temporary's elements in the one statement that reads them.

The planner could do both, with a dependence analysis for each step. This takes one pass.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from hotloop.tree.affine import bound, coefficient, with_simple_index
from hotloop.tree.expr import (
    Const,
    Expr,
    Load,
    Name,
    Op,
    is_cast,
    loads,
    mentioned,
    names,
    op,
    rewrite,
    subexpressions,
    uncast,
)
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Node, Tree, While
from hotloop.tree.types import converted, dtype_of
from hotloop.tree.walk import (
    aborts,
    children,
    expressions,
    needs,
    shape_names,
    storage,
    transform,
    usage,
    walk,
    written,
)

_MOST_TERMS = 400


def tidied(tree: Tree, definitions: Collection[str]) -> Tree:
    """`definitions` are the temporaries that one statement fills."""
    tree = _without_dead_code(tree)
    for _ in range(3):
        before = tree.body
        tree = _without_dead_code(replace(tree, body=_Forwarder(tree, definitions).body(tree.body, {}, ())))
        tree = replace(tree, body=transform(tree.body, _as_choice))
        if tree.body == before:
            break
    live = needs(tree, tree.body)
    arrays = {name: array for name, array in tree.arrays.items() if name in live or array.role == "argument"}
    live |= shape_names(tree, arrays)
    return replace(
        tree, arrays=arrays, symbols={name: dtype for name, dtype in tree.symbols.items() if name in live}
    )


def _without_dead_code(tree: Tree) -> Tree:
    feeds: dict[str, set[str]] = defaultdict(set)
    waiting = [name for name, array in tree.arrays.items() if array.role == "argument"]

    def results(node: Node) -> set[str]:
        return {storage(tree, name) for name in written((node,))}

    for node, around in walk(tree.body):
        if isinstance(node, Assign | Let | Call):
            headers = {name for outer in around for part in expressions(outer) for name in mentioned(part)}
            wanted = (
                needs(tree, (node,))
                | headers
                | {storage(tree, n) for n in headers}
                | shape_names(tree, headers)
            )
            for name in results(node):
                feeds[name] |= wanted
            waiting += wanted if aborts(node) else ()
    live: set[str] = set()
    while waiting:
        if (name := waiting.pop()) not in live:
            live.add(name)
            waiting += feeds[name]

    def kept(node: Node) -> Body:
        is_leaf = isinstance(node, Assign | Let | Call)
        return (node,) if (aborts(node) or results(node) & live if is_leaf else children(node)) else ()

    return replace(tree, body=transform(tree.body, kept))


def _as_choice(node: Node) -> Body:
    """A branch that only chooses a value becomes an expression."""
    match node:
        case If(test, (Assign(target, first) as statement,), (Assign(other, second),)) if target == other:
            if target in loads(first) + loads(second):
                return (node,)
            if second == Const(False) or first == Const(True):
                return (
                    replace(
                        statement,
                        value=op("and", test, first) if second == Const(False) else op("or", test, second),
                    ),
                )
            return (replace(statement, value=op("if", test, first, second)),)
    return (node,)


@dataclass(frozen=True)
class _Definition:
    variables: tuple[str, ...]
    """One for each axis."""
    value: Expr
    sources: frozenset[str]
    depth: int
    """How many loops are around it."""
    is_free: bool
    """It costs no more than a load of the temporary would."""


def _only_statement(node: Node) -> tuple[list[Loop], Assign] | None:
    band = []
    while isinstance(node, Loop) and len(node.body) == 1:
        band.append(node)
        node = node.body[0]
    return (band, node) if isinstance(node, Assign) else None


class _Forwarder:
    def __init__(self, tree: Tree, definitions: Collection[str]) -> None:
        self._tree = tree
        self._reads, writes = usage(tree.body)
        aliased = {array.base for name, array in tree.arrays.items() if name in self._reads or name in writes}
        self._candidates = {
            name
            for name, array in tree.arrays.items()
            if array.role == "temporary"
            and writes[name] == 1
            and name not in aliased
            and (name in definitions or not array.shape)
        }

    def body(self, body: Body, known: dict[str, _Definition], around: Body) -> Body:
        known, result = dict(known), []
        for node in body:
            changed = {storage(self._tree, name) for name in written((node,))}
            lasting = {name: each for name, each in known.items() if each.sources.isdisjoint(changed)}
            result.append(new := self._node(node, known, lasting, around))
            known = lasting
            if (found := _only_statement(new)) and (statement := found[1]).target.array in self._candidates:
                variables = tuple(part.id for part in statement.target.index if isinstance(part, Name))
                sources = {storage(self._tree, name) for name in mentioned(statement.value)} - set(variables)
                if {loop.var for loop in found[0]} == set(variables) and changed.isdisjoint(sources):
                    is_free = _is_free(statement.value, self._tree, bool(variables))
                    known[statement.target.array] = _Definition(
                        variables, statement.value, frozenset(sources), len(around), is_free
                    )
        return tuple(result)

    def _node(
        self, node: Node, known: dict[str, _Definition], lasting: dict[str, _Definition], around: Body
    ) -> Node:
        match node:
            case Assign():
                target, value = self._forwarded((node.target, node.value), known, around)
                return replace(node, target=target, value=value)  # type: ignore[arg-type]
            case Let():
                return replace(node, value=self._forwarded((node.value,), known, around)[0])
            case If():
                (test,) = self._forwarded((node.condition,), known, around)
                return If(test, self.body(node.body, known, around), self.body(node.orelse, known, around))
            case Loop() if len(lasting) < len(known) and (found := _only_statement(node)):
                new = replace(
                    node,
                    body=self.body(node.body, known, (*around, node))
                    if len(found[0]) == 1
                    else (self._node(node.body[0], known, known, (*around, node)),),
                )
                if self._is_in_place(new, node):
                    return new
        if isinstance(node, Loop | While):
            return replace(node, body=self.body(node.body, lasting, (*around, node)))
        return node

    def _is_in_place(self, new: Node, old: Node) -> bool:
        """Whether a nest reads, of the array that it writes, only the element that it is about to write."""
        found = _only_statement(new)
        assert found
        band, statement = found
        target, owner = statement.target, storage(self._tree, statement.target.array)
        others = [load for part in (statement.value, *target.index) for load in loads(part)]
        return _is_one_to_one(target, band) and all(
            load == target or storage(self._tree, load.array) != owner for load in others
        )

    def _forwarded(
        self, parts: tuple[Expr, ...], known: dict[str, _Definition], around: Body
    ) -> tuple[Expr, ...]:
        found = [load for part in parts for load in loads(part) if load.array in known]
        size = sum(1 for part in parts for _ in subexpressions(part))
        chosen = set()
        for load in dict.fromkeys(found):
            own, count = known[load.array], found.count(load)
            inner = around[own.depth :]
            is_once = (
                count == self._reads[load.array]
                and all(isinstance(n, Loop) for n in inner)
                and _is_one_to_one(load, inner)
            )
            extra = count * sum(1 for _ in subexpressions(own.value))
            if (
                own.is_free or (is_once and (count == 1 or extra < _MOST_TERMS // 8))
            ) and size + extra <= _MOST_TERMS:
                chosen.add(load)
                size += extra

        def change(part: Expr) -> Expr:
            if is_cast(part):
                return converted(part.args[0], part.op, self._tree)
            if isinstance(part, Load) and part.array in arrays:
                own = known[part.array]
                return bound(own.value, dict(zip(own.variables, part.index, strict=True)))
            return with_simple_index(part)

        arrays = {load.array for load in chosen} - {load.array for load in found if load not in chosen}
        return tuple(rewrite(part, change) for part in parts) if arrays else parts


def _is_free(value: Expr, tree: Tree, is_array: bool) -> bool:
    inner = uncast(value)
    if isinstance(inner, Op) and inner.op == "if" and not loads(inner.args[0]) and not loads(inner.args[2]):
        inner = inner.args[1]  # Padding.
    if isinstance(inner, Load):
        return (is_array or not inner.index) and not any(map(loads, inner.index))
    return (
        not loads(inner)
        and (not isinstance(inner, Op) or dtype_of(inner, tree) == "int64")
        and _is_sum(inner)
    )


def _is_sum(value: Expr) -> bool:
    return all(not isinstance(part, Op) or part.op in ("+", "-", "*") for part in subexpressions(value))


def _is_one_to_one(element: Load, band: Collection[Node]) -> bool:
    """Whether every iteration of these loops has an element of its own."""
    variables = {loop.var for loop in band if isinstance(loop, Loop)}
    walked = [(part, names(part) & variables) for part in element.index if not loads(part)]
    return variables == {
        var for part, own in walked if len(own) == 1 for var in own if coefficient(part, var)
    }
