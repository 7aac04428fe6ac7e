"""Finding, reading and replacing parts of a loop tree."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from hotloop.tree.affine import simplify, with_simple_index
from hotloop.tree.expr import Expr, Load, Name, loads, name_uses, op, rewrite
from hotloop.tree.memo import per_node
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Line, Loop, Node, Tree, While
from hotloop.tree.routines import Abort


def children(node: Node) -> Body:
    if isinstance(node, If):
        return node.body + node.orelse
    return node.body if isinstance(node, Loop | While) else ()


def walk(body: Body, around: Body = ()) -> Iterator[tuple[Node, Body]]:
    """Every node in program order, with the nodes around it, outermost first."""
    for node in body:
        yield node, around
        if not isinstance(node, Assign) and (inner := children(node)):
            yield from walk(inner, (*around, node))


def loops(body: Body) -> list[Loop]:
    return [loop for node in body if not isinstance(node, Assign) for loop in _loops(node)]


@per_node
def _loops(node: Node) -> list[Loop]:
    return [node, *loops(node.body)] if isinstance(node, Loop) else loops(children(node))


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


@per_node
def accesses(node: Node) -> Sequence[tuple[Load, bool]]:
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


_Usage = tuple[dict[str, int], dict[str, int]]


@per_node
def _node_usage(node: Node) -> _Usage:
    reads, writes = _totals(children(node))
    for load, is_write in accesses(node):
        _count(writes if is_write else reads, (load.array,))
    for expr in expressions(node):
        _count(reads, name_uses(expr))
    if isinstance(node, Let):
        _count(writes, (node.name,))
    if isinstance(node, Loop):
        _count(reads, (node.var,))
    return reads, writes


def _count(counts: dict[str, int], found: Iterable[str]) -> None:
    for name in found:
        counts[name] = counts.get(name, 0) + 1


def _totals(body: Body) -> _Usage:
    """Plain dictionaries, as Counters take several times as long here."""
    totals: _Usage = {}, {}
    for node in body:
        for total, own in zip(totals, _node_usage(node), strict=True):
            for name, number in own.items():
                total[name] = total.get(name, 0) + number
    return totals


def usage(body: Body) -> tuple[Counter[str], Counter[str]]:
    """How many places in `body` read, and how many write, each array, symbol and loop variable."""
    reads, writes = _totals(body)
    return Counter(reads), Counter(writes)


def touches(node: Node, *wanted: str) -> bool:
    reads, writes = _node_usage(node)
    return not (reads.keys().isdisjoint(wanted) and writes.keys().isdisjoint(wanted))


def aborts(node: Node) -> bool:
    return any(isinstance(each, Call) and isinstance(each.routine, Abort) for each, _ in walk((node,)))


def written(body: Body) -> set[str]:
    """The arrays that `body` stores to and the symbols that it sets."""
    return set().union(*(_node_usage(node)[1] for node in body))


def changing_names(tree: Tree) -> set[str]:
    """The arrays, symbols and loop variables that get new values during a call."""
    return written(tree.body) | {loop.var for loop in loops(tree.body)}


def first_store(loop: Loop) -> Load | None:
    """The first array element that a statement of the loop itself stores to."""
    return next((node.target for node in loop.body if isinstance(node, Assign) and node.target.index), None)


def read(body: Body) -> set[str]:
    return set().union(*(_node_usage(node)[0] for node in body))


def used(body: Body) -> set[str]:
    return read(body) | written(body)


def map_bodies(node: Node, change: Callable[[Body], Body]) -> Node:
    """The node with `change` applied to each of its direct bodies."""
    if isinstance(node, If):
        body, orelse = change(node.body), change(node.orelse)
        return (
            node if same(body, node.body) and same(orelse, node.orelse) else If(node.condition, body, orelse)
        )
    if isinstance(node, Loop | While) and not same(body := change(node.body), node.body):
        return replace(node, body=body)
    return node


def same(first: Body, second: Body) -> bool:
    """Whether both hold the very same nodes."""
    return len(first) == len(second) and all(a is b for a, b in zip(first, second, strict=True))


def transform(body: Body, change: Callable[[Node], Body]) -> Body:
    """Replaces every node by what `change` returns for it, innermost first."""

    def visit(body: Body) -> Body:
        result: list[Node] = []
        for node in body:
            result += change(node if isinstance(node, Assign) else map_bodies(node, visit))
        return tuple(result)

    return visit(body)


def reading(value: Expr) -> Node:
    """A statement that reads what `value` reads and does nothing, for asking about dependences."""
    return If(op("==", value, value), ())


def first_line(body: Body) -> Line | None:
    return next((n.line for n, _ in walk(body) if isinstance(n, Assign | Let | Call) and n.line), None)


def with_line(body: Body, line: Line | None) -> Body:
    """Gives `line` to the statements that have none."""

    def located(node: Node) -> Body:
        return (
            (replace(node, line=line),)
            if isinstance(node, Assign | Let | Call) and not node.line
            else (node,)
        )

    return transform(body, located) if line else body


def with_lines_of(body: Body, old: Body) -> Body:
    """Gives a statement without a line that of one whose result it handles, here or in `old`."""
    if all(node.line for node, _ in walk(body) if isinstance(node, Assign | Let | Call)):
        return body
    known = (node for node, _ in walk(old + body) if isinstance(node, Assign | Let | Call) and node.line)
    # What had no line before, such as DaCe's own code for `np.argmax`, must not get its neighbour's.
    lines: dict[str, Line | None] = dict.fromkeys(written(old))
    lines |= {name: node.line for node in known for name in written((node,))}
    first = first_line(old)

    def located(node: Node) -> Body:
        if not isinstance(node, Assign | Let | Call) or node.line:
            return (node,)
        results = sorted(written((node,)))
        line = next((lines[name] for name in (*results, *sorted(read((node,)))) if name in lines), first)
        lines.update(dict.fromkeys(results, line))
        return (replace(node, line=line),)

    return transform(body, located) if first else body


def map_expressions(body: Body, change: Callable[[Expr], Expr]) -> Body:
    """Applies `change` to every subexpression in `body`, and puts indices and bounds in canonical form."""

    def part(expr: Expr) -> Expr:
        return with_simple_index(change(expr))

    def value(expr: Expr) -> Expr:
        return rewrite(expr, part)

    def element(load: Load) -> Load:
        new = value(load)
        assert isinstance(new, Load), "a store needs an array element"
        return new

    def one(node: Node) -> Node:
        match node:
            case Assign():
                return Assign(element(node.target), value(node.value), node.atomic, node.line)
            case Let():
                return Let(node.name, value(node.value), node.line)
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


def fresh_name(stem: str, taken: Container[str]) -> str:
    return next(name for n in count() if (name := f"{stem}_{n}" if n else stem) not in taken)


class Namer:
    """Gives names that are not taken, and takes them."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)

    def __call__(self, stem: str) -> str:
        self.taken.add(name := fresh_name(stem, self.taken))
        return name


def declared(tree: Tree) -> set[str]:
    """Every name in the tree's one name space."""
    labels = (node.label for node, _ in walk(tree.body) if isinstance(node, Call))
    return {*tree.arrays, *tree.symbols, *used(tree.body), *labels}


def shape_names(tree: Tree, arrays: Iterable[str]) -> set[str]:
    """The symbols and loop variables that decide the layout of these arrays."""
    return set().union(*(tree.arrays[name].layout for name in arrays if name in tree.arrays))


def needs(tree: Tree, body: Body) -> set[str]:
    """What `body` uses, with the bases of its aliases and the names in its arrays' shapes."""
    found = used(body)
    found |= {storage(tree, name) for name in found}
    return found | shape_names(tree, found)


def rename_arrays(tree: Tree, new: Mapping[str, str]) -> Tree:
    if not new:
        return tree
    arrays = {new.get(k, k): replace(v, base=new.get(v.base or "", v.base)) for k, v in tree.arrays.items()}
    body = map_expressions(
        tree.body, lambda p: Load(new[p.array], p.index) if isinstance(p, Load) and p.array in new else p
    )
    return replace(tree, arrays=arrays, body=body)


def spellings(tree: Tree, wanted: Collection[str]) -> set[str]:
    """The names through which code can depend on `wanted`: aliases, and arrays shaped by a symbol."""
    indirect = (
        k for k, array in tree.arrays.items() if array.base in wanted or not array.layout.isdisjoint(wanted)
    )
    return {*wanted, *indirect}
