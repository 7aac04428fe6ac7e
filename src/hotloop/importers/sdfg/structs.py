"""Temporaries of a struct type, such as the value and index of `np.argmax`, become an array per field."""

from dataclasses import replace

from hotloop.importers.sdfg.scope import Tables
from hotloop.tree.affine import coefficient
from hotloop.tree.expr import Expr, Load, Op, UnsupportedError, cast, rewrite, subexpressions
from hotloop.tree.nodes import Array, Assign, Body, Loop, Node
from hotloop.tree.walk import children, expressions, map_expressions, transform, walk, with_line


def without_structs(tables: Tables, body: Body) -> Body:
    if not tables.structs and not any(
        isinstance(node, Assign) and _is_whole(tables, node) for node, _ in walk(body)
    ):
        return body
    names = {
        (name, field): tables.fresh(f"{name}_{field}")
        for name, array in tables.arrays.items()
        for field in tables.structs.get(array.dtype, ())
    }
    for (name, field), own in names.items():
        array = tables.arrays[name]
        if array.role != "temporary" or any(other.base == name for other in tables.arrays.values()):
            raise UnsupportedError(f"{name}, a struct that is no plain temporary")
        tables.arrays[own] = replace(array, dtype=tables.structs[array.dtype][field])
        tables.maps[own] = tables.maps[name]

    def field_of(part: Expr) -> Expr:
        match part:
            case Op(name, (Load(array, index),)) if (array, name[1:]) in names and name[0] == ".":
                return Load(names[array, name[1:]], index)
            case Op(name, (Op(struct, values),)) if name[0] == "." and struct.startswith("{"):
                dtype, _, fields = struct[1:].partition(" ")
                return cast(tables.structs[dtype][name[1:]], values[fields.split().index(name[1:])])
        return part

    def split(node: Node, parallel: str | None) -> Body:
        if (
            not isinstance(node, Assign)
            or (dtype := tables.arrays[node.target.array].dtype) not in tables.structs
        ):
            return (node,)
        # Every field is computed before any is stored.
        computed, stored = [], []
        for field, own in tables.structs[dtype].items():
            scratch = tables.fresh(field)
            tables.arrays[scratch] = Array(own, ())
            tables.maps[scratch].add(parallel)
            computed.append(Assign(Load(scratch), rewrite(Op(f".{field}", (node.value,)), field_of)))
            stored.append(Assign(Load(names[node.target.array, field], node.target.index), Load(scratch)))
        return with_line((*computed, *stored), node.line)

    def visit(node: Node) -> Body:
        if not (isinstance(node, Loop) and node.parallel):
            return (node,)
        leaves = [inner for inner, _ in walk(node.body) if not children(inner)]
        updates = [
            n.target for n in leaves if isinstance(n, Assign) and n.atomic and tables.is_struct(n.target)
        ]
        if all(any(coefficient(index, node.var) for index in target.index) for target in updates):
            return (replace(node, body=transform(node.body, lambda inner: split(inner, node.var))),)
        # Two fields cannot change atomically. Running in order hides nothing if the loop does nothing else.
        if len(leaves) > 1:
            raise UnsupportedError("an atomic update of a struct")
        return (replace(node, parallel=False),)

    body = map_expressions(transform(transform(body, visit), lambda node: split(node, None)), field_of)
    if any(_is_whole(tables, node) for node, _ in walk(body)):
        raise UnsupportedError("a struct that is used as a whole")
    for name in {name for name, _ in names}:
        del tables.arrays[name]
    return body


def _is_whole(tables: Tables, node: Node) -> bool:
    return any(tables.is_struct(part) for expr in expressions(node) for part in subexpressions(expr))
