"""The sizes and the index values at which a program certainly reaches outside an array."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile
from operator import is_not

import islpy

from hotloop.tree.expr import (
    ZERO,
    Expr,
    Load,
    Name,
    Op,
    certain_loads,
    loads,
    mentioned,
    operands,
    rewrite,
    uncast,
)
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Node, Tree
from hotloop.tree.operators import LAZY
from hotloop.tree.polyhedra import Polyhedra, Site, sites
from hotloop.tree.types import is_integer, narrowest
from hotloop.tree.walk import (
    changing_names,
    children,
    expressions,
    map_expressions,
    transform,
    usage,
    walk,
    written,
)


def _certain_sites(tree: Tree) -> Iterator[Site]:
    """Those that no test inside their statement can rule out."""
    for site in sites(tree, tree.body, [name for name, array in tree.arrays.items() if array.shape]):
        certain = (load for expr in expressions(site.node) for load in certain_loads(expr))
        if site.element.index and (isinstance(site.node, Call) or site.element in certain):
            yield site


_INFIX = {
    "and": "and", "and_then": "and", "or": "or", "or_else": "or", "add": "+", "sub": "-", "mul": "*",
    "div": "//", "fdiv_q": "//", "pdiv_q": "//", "pdiv_r": "%", "zdiv_r": "%",
    "eq": "==", "le": "<=", "lt": "<", "ge": ">=", "gt": ">",
}  # fmt: skip


def unsafe_sizes(tree: Tree) -> dict[str, str]:
    """By array, an isl set whose parameters are symbols and integer arguments."""
    found: dict[str, islpy.Set] = {}
    tree = _with_indices_inlined(tree)
    changing, seen = written(tree.body), set()
    for site in _certain_sites(tree):
        plain = {
            (Name(n.var), n.stop)
            for n, _ in site.around
            if isinstance(n, Loop) and (n.start, n.step) == (ZERO, 1)
        }
        for index, size in zip(site.element.index, tree.arrays[site.element.array].shape, strict=True):
            if (index, size) in plain:
                continue
            polyhedra = Polyhedra(tree, changing, ())
            at = polyhedra.instances(
                Site("", Load("", (index, size)), False, If(ZERO, ()), site.around, site.block), "a"
            )
            names = [_argument(tree, atom) for atom in polyhedra.parameters]
            if not at.exact or None in at.index or None in names:
                continue
            text = polyhedra.set(
                at.variables.values(), [*at.constraints, "({0} < 0 or {0} >= {1})".format(*at.index)]
            )
            if (key := (site.storage, text, *names)) in seen:
                continue
            seen.add(key)
            unsafe = islpy.Set(text).params()
            for position, name in enumerate(names):
                unsafe = unsafe.set_dim_name(islpy.dim_type.param, position, f"of_{name}")
            if not unsafe.is_empty():
                found[site.storage] = (
                    found[site.storage].union(unsafe).coalesce() if site.storage in found else unsafe
                )
    return {name: str(unsafe) for name, unsafe in found.items()}


def _with_indices_inlined(tree: Tree) -> Tree:
    """DaCe's frontend puts an integer argument, and sums with it, into variables that are set once."""
    writes, values = usage(tree.body)[1], dict[Expr, Expr]()

    def inlined(part: Expr) -> Expr:
        is_resize = isinstance(part, Op) and part.op in ("int32", "int64")
        return (
            operands(part)[0] if is_resize and is_integer(operands(part)[0], tree) else values.get(part, part)
        )

    for node, _ in walk(tree.body):
        if isinstance(node, Let | Assign) and writes[name := next(iter(written((node,))))] == 1:
            variable, value = (
                Name(name) if isinstance(node, Let) else node.target,
                rewrite(node.value, inlined),
            )
            is_plain = not any(load.index for load in loads(value) + loads(variable))
            if (
                is_plain
                and is_integer(variable, tree)
                and is_integer(value, tree)
                and not mentioned(value) & set(writes)
            ):
                values[variable] = value

    def unset(node: Node) -> Body:
        return () if isinstance(node, Assign) and node.target in values else (node,)

    return replace(tree, body=map_expressions(transform(tree.body, unset), inlined))


def _argument(tree: Tree, atom: Expr) -> str | None:
    if isinstance(atom, Load) and not atom.index and tree.arrays[atom.array].role == "argument":
        name = (
            atom.array
            if "int" in tree.arrays[atom.array].dtype and not tree.arrays[atom.array].persistent
            else ""
        )
    else:
        name = atom.id if isinstance(atom, Name) else ""
    return name if name and name.isascii() else None


def size_condition(text: str) -> str:
    """One of `unsafe_sizes` as an expression for `runtime.sizes`."""
    unsafe = islpy.Set(text)
    return _spelled(islpy.AstBuild.from_context(islpy.Set.universe(unsafe.get_space())).expr_from_set(unsafe))


def _spelled(expr: islpy.AstExpr) -> str:
    if expr.get_type() == islpy.ast_expr_type.int:
        return f"({expr.get_val().to_python()})"
    if expr.get_type() == islpy.ast_expr_type.id:
        return str(expr.get_id().get_name()).removeprefix("of_")
    terms = [_spelled(expr.get_op_arg(n)) for n in range(expr.get_op_n_arg())]
    kind = islpy.ast_expr_op_type(expr.get_op_type()).name.removesuffix("_")
    if kind in _INFIX:
        return f"({f' {_INFIX[kind]} '.join(terms)})"
    name = {"minus": "USub", "min": "Min", "max": "Max", "cond": "IfExpr", "select": "IfExpr"}[kind]
    return f"{name}({', '.join(terms)})"


def gathers(tree: Tree) -> list[tuple[str, str, Expr]]:
    """Arguments whose every element is an index, each with the array that it indexes and that axis's size."""
    found, changing = [], changing_names(tree)
    for site in _certain_sites(tree):
        around = tuple(node for node, _ in site.around)
        # DaCe's frontend puts an index into a symbol first.
        earlier = takewhile(partial(is_not, site.node), children(around[-1]) if around else ())
        lets: dict[Expr, Expr] = {Name(node.name): node.value for node in earlier if isinstance(node, Let)}
        for index, size in zip(site.element.index, tree.arrays[site.element.array].shape, strict=True):
            name = _read_whole(tree, around, narrowest(lets.get(index, index), tree))
            if name and tree.arrays[name].shape and not (mentioned(size) & changing or loads(size)):
                found.append((name, site.storage, size))
    return list(dict.fromkeys(found))


def divisors(tree: Tree) -> list[str]:
    """Integer arguments by whose every element an integer is divided, which ends the process at a zero."""

    def visit(expr: Expr) -> Iterator[Expr]:
        if isinstance(expr, Op) and expr.op in ("/", "//", "%", "mod") and is_integer(expr, tree):
            yield uncast(expr.args[1])
        for part in operands(expr)[: 1 if isinstance(expr, Op) and expr.op in LAZY else None]:
            yield from visit(part)

    statements = ((node, around) for node, around in walk(tree.body) if isinstance(node, Assign | Let))
    found = (_read_whole(tree, around, each) for node, around in statements for each in visit(node.value))
    return sorted(set(filter(None, found)))


def _read_whole(tree: Tree, around: Body, element: Expr) -> str | None:
    """The integer argument of which these loops, with no branch among them, read every element."""
    if not isinstance(element, Load) or not all(isinstance(node, Loop) for node in around):
        return None
    array = tree.arrays[element.array]
    if (
        array.role != "argument"
        or array.persistent
        or "int" not in array.dtype
        or element.array in written(tree.body)
    ):
        return None
    whole = {(Name(n.var), n.stop) for n in around if isinstance(n, Loop) and (n.start, n.step) == (ZERO, 1)}
    axes = set(zip(element.index, array.shape, strict=True))
    return element.array if axes <= whole and len(axes) == len(array.shape) else None
