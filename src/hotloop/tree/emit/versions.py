"""Two versions of a program in one: for the sizes that it is specialised for, and for all others."""

from dataclasses import replace

from hotloop.tree.affine import constant, simplify
from hotloop.tree.expr import Const, Expr, Load, Name, loads, names, op, substitute
from hotloop.tree.nodes import Body, Call, If, Loop, Node, Tree
from hotloop.tree.walk import declared, fresh_name, map_expressions, needs, transform, used, walk

_SHORT_ROW = 64
"""A constant stride matters only where rows are this short."""


def versioned(tree: Tree, general: bool = True) -> Tree:
    if not tree.specialized:
        return tree
    values = {name: Const(value) for name, value in tree.specialized}
    arrays, taken = dict(tree.arrays), declared(tree)
    twins: dict[str, str] = {}
    in_calls = used(tuple(node for node, _ in walk(tree.body) if isinstance(node, Call)))

    def fixed(sizes: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(simplify(substitute(size, values)) for size in sizes)

    # An alias comes after its base.
    for name in sorted(needs(tree, tree.body) & set(arrays), key=lambda n: (arrays[n].role == "alias", n)):
        array = arrays[name]
        twin = replace(array, shape=fixed(array.shape), strides=array.strides and fixed(array.strides))
        twin = replace(
            twin, base=twins.get(array.base or "", array.base) if _owns(tree, array.base) else array.base
        )
        if array.role == "argument":
            row = constant(twin.shape[-1]) if len(twin.shape) > 1 else None
            if not row or row > _SHORT_ROW or twin.shape[1:] == array.shape[1:] or name in in_calls:
                continue
            twin = replace(twin, role="alias", base=name)
        # DaCe refuses an array without elements.
        if twin != array and all(size is None or size > 0 for size in map(constant, twin.shape)):
            twins[name] = fresh_name(f"{name.strip('_')}_fixed", taken)
            taken.add(twins[name])
            arrays[twins[name]] = twin

    def bound(index: Expr) -> Expr:
        # A literal is an int, where the symbol may have made the arithmetic 64 bits wide.
        narrow = any(tree.symbols.get(name, "int64") != "int64" for name in names(index) - set(values))
        return index if narrow or loads(index) else simplify(substitute(index, values))

    def element(part: Expr) -> Expr:
        if not isinstance(part, Load):
            return part
        return Load(twins.get(part.array, part.array), tuple(map(bound, part.index)))

    def header(node: Node) -> Body:
        if isinstance(node, Loop):
            private = tuple(twins.get(name, name) for name in node.private)
            return (replace(node, start=bound(node.start), stop=bound(node.stop), private=private),)
        if isinstance(node, Call):
            operands = tuple(replace(each, shape=tuple(map(bound, each.shape))) for each in node.operands)
            return (replace(node, operands=operands, symbols=tuple((k, bound(v)) for k, v in node.symbols)),)
        return (node,)

    fast = transform(map_expressions(tree.body, element), header)
    tests = [op("==", Name(name), value) for name, value in values.items()]
    branch = If(op("and", *tests) if len(tests) > 1 else tests[0], fast, tree.body if general else ())
    return replace(tree, arrays=arrays, body=(branch,), specialized=())


def _owns(tree: Tree, name: str | None) -> bool:
    return name is not None and tree.arrays[name].role == "temporary"
