"""Finding, reading and replacing parts of a loop tree."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from hotloop.tree.affine import simplify
from hotloop.tree.expr import Expr, Load, Name, loads, names, rewrite
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Node, Tree, While


def children(node: Node) -> Body:
    if isinstance(node, If):
        return node.body + node.orelse
    return node.body if isinstance(node, Loop | While) else ()


def walk(body: Body, around: Body = ()) -> Iterator[tuple[Node, Body]]:
    """Every node in program order, with the nodes around it, outermost first."""
    for node in body:
        yield node, around
        if inner := children(node):
            yield from walk(inner, (*around, node))


def loops(body: Body) -> list[Loop]:
    return [node for node, _ in walk(body) if isinstance(node, Loop)]


def expressions(node: Node) -> tuple[Expr, ...]:
    """The expressions of the node itself, without those of its children."""
    match node:
        case Assign():
            return node.target, node.value
        case Let():
            return (node.value,)
        case Loop():
            return node.start, node.stop
        case Call():
            blocks = (part for operand in node.operands for part in (operand.element, *operand.shape))
            return (*blocks, *(value for _, value in node.symbols))
    return (node.condition,)


def accesses(node: Node) -> list[tuple[Load, bool]]:
    """The loads and stores of the node itself, each with whether it is written. Reads come first."""
    if isinstance(node, Assign):
        targets = [node.target]
    else:
        targets = (
            [operand.element for operand in node.operands if operand.written]
            if isinstance(node, Call)
            else []
        )
    found = [load for expr in expressions(node) for load in loads(expr)]
    for target in targets:
        found.remove(target)
    return [(load, False) for load in found] + [(target, True) for target in targets]


def written(body: Body) -> set[str]:
    """The arrays that `body` stores to and the symbols that it sets."""
    found: set[str] = set()
    for node, _ in walk(body):
        if isinstance(node, Assign):
            found.add(node.target.array)
        elif isinstance(node, Let):
            found.add(node.name)
        elif isinstance(node, Call):
            found.update(operand.element.array for operand in node.operands if operand.written)
    return found


def mentioned(expr: Expr) -> set[str]:
    """The arrays, symbols and loop variables in an expression."""
    return names(expr) | {load.array for load in loads(expr)}


def used(body: Body) -> set[str]:
    """The arrays, symbols and loop variables that `body` reads or writes."""
    found: set[str] = set()
    for node, _ in walk(body):
        found.update(*map(mentioned, expressions(node)))
        if isinstance(node, Let):
            found.add(node.name)
    return found


def map_bodies(node: Node, change: Callable[[Body], Body]) -> Node:
    """The node with `change` applied to each of its direct bodies."""
    if isinstance(node, If):
        return If(node.condition, change(node.body), change(node.orelse))
    return replace(node, body=change(node.body)) if isinstance(node, Loop | While) else node


def transform(body: Body, change: Callable[[Node], Body]) -> Body:
    """Replaces every node by what `change` returns for it, innermost first."""
    return tuple(new for node in body for new in change(map_bodies(node, lambda b: transform(b, change))))


def splice(body: Body, old: Node, new: Body, count: int = 1) -> Body:
    """Replaces the very object `old`, and the `count - 1` siblings after it."""
    for position, node in enumerate(body):
        if node is old:
            return body[:position] + new + body[position + count :]
        if any(inner is old for inner, _ in walk(children(node))):
            changed = map_bodies(node, lambda inner: splice(inner, old, new, count))
            return (*body[:position], changed, *body[position + 1 :])
    return body


def map_expressions(body: Body, change: Callable[[Expr], Expr]) -> Body:
    """Applies `change` to every subexpression in `body`, and puts indices and bounds in canonical form."""

    def part(expr: Expr) -> Expr:
        new = change(expr)
        return Load(new.array, tuple(map(simplify, new.index))) if isinstance(new, Load) else new

    def value(expr: Expr) -> Expr:
        return rewrite(expr, part)

    def element(load: Load) -> Load:
        new = value(load)
        assert isinstance(new, Load), "a store needs an array element"
        return new

    def one(node: Node) -> Node:
        match node:
            case Assign():
                return Assign(element(node.target), value(node.value), node.atomic)
            case Let():
                return Let(node.name, value(node.value))
            case Loop():
                return replace(node, start=simplify(value(node.start)), stop=simplify(value(node.stop)))
            case Call():
                operands = tuple(
                    replace(o, element=element(o.element), shape=tuple(simplify(value(n)) for n in o.shape))
                    for o in node.operands
                )
                return replace(node, operands=operands, symbols=tuple((k, value(v)) for k, v in node.symbols))
        return replace(node, condition=value(node.condition))

    return transform(body, lambda node: (one(node),))


def bind(body: Body, values: Mapping[str, Expr]) -> Body:
    """`body` with symbols or loop variables replaced by expressions."""
    return map_expressions(body, lambda part: values.get(part.id, part) if isinstance(part, Name) else part)


def storage(tree: Tree, name: str) -> str:
    """The array that owns the memory behind `name`."""
    array = tree.arrays.get(name)
    return array.base if array and array.base else name
