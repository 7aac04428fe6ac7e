"""Putting an expression in the place of a loop variable, without changing the type of any arithmetic."""

from collections.abc import Mapping
from dataclasses import replace

from hotloop.codegen.sdfg.legalize import is_symbolic
from hotloop.tree.affine import simplify
from hotloop.tree.expr import Expr, Load, Name, Op
from hotloop.tree.nodes import Assign, Body, Let, Node, Tree
from hotloop.tree.types import converted
from hotloop.tree.walk import bind, transform


def bound(expr: Expr, values: Mapping[str, Expr], tree: Tree, is_index: bool = False) -> Expr:
    """A loop variable is an int64, so its stand-in becomes one too. A plain index needs no cast."""
    match expr:
        case Name(name) if name in values:
            value = values[name]
            return value if is_index and is_symbolic(value, tree) else converted(value, "int64", tree)
        case Load(array, index):
            return Load(array, tuple(simplify(bound(i, values, tree, is_symbolic(i, tree))) for i in index))
        case Op(name, args):
            return Op(name, tuple(bound(arg, values, tree, is_index) for arg in args))
    return expr


def bound_body(body: Body, values: Mapping[str, Expr], tree: Tree) -> Body:
    def statement(node: Node) -> Body:
        if isinstance(node, Assign) and not node.atomic:
            return (replace(node, value=bound(node.value, values, tree)),)
        if isinstance(node, Let):
            return (replace(node, value=bound(node.value, values, tree, is_symbolic(node.value, tree))),)
        return (node,)

    return bind(transform(body, statement), values)
