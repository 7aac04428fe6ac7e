"""Two versions of a program in one: for the sizes that it is specialised for, and for all others."""

from dataclasses import replace

from hotloop.tree.affine import constant, is_size, simplify
from hotloop.tree.expr import Const, Expr, Load, Name, Op, loads, names, op, rewrite, substitute
from hotloop.tree.nodes import Body, Call, If, Let, Loop, Node, Tree
from hotloop.tree.operators import COMPARISONS
from hotloop.tree.pruning import prune
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import (
    Namer,
    declared,
    loops,
    map_expressions,
    needs,
    shape_names,
    transform,
    used,
    walk,
)


def versioned(tree: Tree, general: bool = True) -> Tree:
    live = prune(tree.body, {})
    # A symbol that only dead code reads is still part of the signature.
    if not (needs(tree, tree.body) - needs(tree, live)) & set(tree.symbols):
        tree = replace(tree, body=live)
    if not tree.specialized:
        return tree
    values = {name: Const(value) for name, value in tree.specialized}
    arrays, fresh = dict(tree.arrays), Namer(declared(tree))
    twins: dict[str, str] = {}
    in_calls = used(
        tuple(node for node, _ in walk(tree.body) if isinstance(node, Call) and node.kind != "Vectors")
    )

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
            if not row or twin.shape[1:] == array.shape[1:] or name in in_calls:
                continue
            twin = replace(twin, role="alias", base=name)
        # DaCe refuses an array without elements.
        if twin != array and all(size is None or size > 0 for size in map(constant, twin.shape)):
            twins[name] = fresh(f"{name.strip('_')}_fixed")
            arrays[twins[name]] = twin

    def bound(index: Expr) -> Expr:
        # A literal is an int, where the symbol may have made the arithmetic 64 bits wide.
        narrow = any(tree.symbols.get(name, "int64") != "int64" for name in names(index) - set(values))
        return index if narrow or loads(index) else simplify(substitute(index, values))

    def element(part: Expr) -> Expr:
        if isinstance(part, Op) and part.op in ("mod", "//") and not loads(divisor := part.args[1]):
            # The compiler divides by a constant many times faster.
            return Op(part.op, (part.args[0], substitute(divisor, values)))
        if not isinstance(part, Load):
            return part
        return Load(twins.get(part.array, part.array), tuple(map(bound, part.index)))

    def comparison(part: Expr) -> Expr:
        if not (isinstance(part, Op) and part.op in COMPARISONS and all(map(is_size, part.args))):
            return part
        return Op(part.op, tuple(map(bound, part.args))) if dtype_of(part.args[0], tree) == "int64" else part

    def header(node: Node) -> Body:
        if isinstance(node, Loop):
            private = tuple(twins.get(name, name) for name in node.private)
            return (replace(node, start=bound(node.start), stop=bound(node.stop), private=private),)
        if isinstance(node, If):
            return (replace(node, condition=rewrite(node.condition, comparison)),)
        if isinstance(node, Call):
            operands = tuple(replace(each, shape=tuple(map(bound, each.shape))) for each in node.operands)
            return (replace(node, operands=operands, symbols=tuple((k, bound(v)) for k, v in node.symbols)),)
        return (node,)

    fast = transform(map_expressions(prune(tree.body, dict(tree.specialized)), element), header)
    tests = [op("==", Name(name), value) for name, value in values.items()]
    tree = replace(tree, arrays=arrays, specialized=())
    tree = _allocating_late(tree, set(twins), set(values)) if general else replace(tree, body=())
    return replace(tree, body=(If(op("and", *tests) if len(tests) > 1 else tests[0], fast, tree.body),))


def _allocating_late(tree: Tree, names: set[str], symbols: set[str]) -> Tree:
    """DaCe allocates on entry whatever it can, so these temporaries get sizes that are set in the branch.

    Otherwise the other version would pay for them in every call.
    """
    opaque = (n for n, _ in walk(tree.body) if isinstance(n, Call) and n.kind in ("NestedSDFG", "Tasklet"))
    names = names - used(tuple(opaque)) - {name for loop in loops(tree.body) for name in loop.private}
    fresh = Namer(declared(tree))
    late = {name: fresh(f"{name}_general") for name in sorted(symbols)}
    values = {name: Name(own) for name, own in late.items()}
    arrays = {
        name: replace(array, shape=tuple(simplify(substitute(size, values)) for size in array.shape))
        if name in names and array.role == "temporary" and array.strides is None
        else array
        for name, array in tree.arrays.items()
    }
    needed = shape_names(replace(tree, arrays=arrays), names)
    lets = tuple(Let(own, Name(name)) for name, own in late.items() if own in needed)
    types = {own: tree.symbols[name] for name, own in late.items()}
    return replace(tree, arrays=arrays, symbols={**tree.symbols, **types}, body=lets + tree.body)


def _owns(tree: Tree, name: str | None) -> bool:
    return name is not None and tree.arrays[name].role == "temporary"
