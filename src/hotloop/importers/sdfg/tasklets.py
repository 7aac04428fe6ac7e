"""Python tasklets as assignments."""

import ast
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dace import SDFGState, dtypes, nodes

from hotloop.codegen.sdfg.dialect import Dialect
from hotloop.importers.sdfg.memlets import Block, edge_block
from hotloop.importers.sdfg.scope import Scope, respelled
from hotloop.tree.blocks import element_at
from hotloop.tree.expr import (
    ONE,
    Expr,
    Load,
    Name,
    UnsupportedError,
    cast,
    op,
    parse,
    rewrite,
    subexpressions,
    substitute,
)
from hotloop.tree.nodes import Assign, Body, If
from hotloop.tree.walk import expressions, walk

_MAX_TERMS = 2000
"""Writing out a tasklet's local variables can double an expression with every line."""


def combine(wcr: str, old: Expr, new: Expr) -> Expr:
    """A write-conflict resolution, which is a lambda, applied to two values."""
    function = ast.parse(wcr, mode="eval").body
    if not isinstance(function, ast.Lambda):
        raise UnsupportedError(f"conflict resolution {wcr}")
    first, second = (argument.arg for argument in function.args.args)
    return substitute(rewrite(parse(function.body), respelled), {first: old, second: new})


def store(scope: Scope, target: Load, value: Expr, wcr: str | None) -> Assign:
    if wcr is None:
        return Assign(target, value)
    dtype = scope.tables.arrays[target.array].dtype
    value = combine(wcr, target, value if dtype in scope.tables.structs else cast(dtype, value))
    return Assign(target, value, atomic=scope.parallel is not None)


def lift_tasklet(scope: Scope, state: SDFGState, node: nodes.Tasklet) -> Body:
    body = _statements(scope, state, node)
    parts = (part for each, _ in walk(body) for expr in expressions(each) for part in subexpressions(expr))
    if not any(scope.tables.is_struct(part) for part in parts):
        # A function that the tree lacks shows here, where it only costs this tasklet.
        Dialect(scope.tables).body(body)
    return body


def _statements(scope: Scope, state: SDFGState, node: nodes.Tasklet) -> Body:
    extra = (node.code_global, node.code_init, node.code_exit)
    if (
        node.language != dtypes.Language.Python
        or node.state_fields
        or any(c.as_string.strip() for c in extra)
    ):
        raise UnsupportedError("not a plain Python tasklet")
    incoming = [edge for edge in state.in_edges(node) if edge.dst_conn]
    outgoing = [edge for edge in state.out_edges(node) if edge.src_conn]
    blocks = {edge.dst_conn: edge_block(scope, state, edge, written=False) for edge in incoming}
    reader = _Reader(scope, blocks, {edge.src_conn for edge in outgoing})
    statements = node.code.code
    if len(outgoing) == 1 and len(statements) == 1:
        target = edge_block(scope, state, outgoing[0], written=True)
        match statements[0]:
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name), slice=index)]) if (
                name in reader.outputs
            ):
                parts = index.elts if isinstance(index, ast.Tuple) else [index]
                element = _subscript(target, tuple(reader.expression(part, {}) for part in parts))
                value = reader.expression(statements[0].value, {})
                return (store(scope, element, value, outgoing[0].data.wcr),)
    results = reader.run(statements, {})
    early: list[Assign] = []
    late: list[Assign | If] = []
    for edge in outgoing:
        result, target = results.get(edge.src_conn), edge_block(scope, state, edge, written=True).squeezed()
        if result is None or target.shape or (result.guard is not None and len(outgoing) > 1):
            raise UnsupportedError(f"output {edge.src_conn}")
        value = result.value
        if len(outgoing) > 1:
            # Every input is read before any output is written.
            value = scope.scratch(scope.tables.arrays[target.element.array].dtype)
            early.append(Assign(value, result.value))
        assign = store(scope, target.element, value, edge.data.wcr)
        late.append(assign if result.guard is None else If(result.guard, (assign,)))
    return (*early, *late)


def _subscript(block: Block, index: tuple[Expr, ...]) -> Load:
    if len(index) != len(block.shape):
        block = block.squeezed()
    if len(index) != len(block.shape) and block.shape:
        raise UnsupportedError("a subscript of another rank than its memlet")
    return element_at(block.element, index)


@dataclass(frozen=True)
class _Value:
    value: Expr
    guard: Expr | None = None
    """The variable is assigned only where this holds."""


@dataclass(frozen=True)
class _Reader:
    """Runs a tasklet's statements on expressions instead of numbers."""

    scope: Scope
    inputs: dict[str, Block]
    outputs: set[str]

    def expression(self, source: ast.expr, known: dict[str, _Value]) -> Expr:
        def resolve(part: Expr) -> Expr:
            if isinstance(part, Name) and part.id in known:
                # An output has its container's type, which reading the value back would lose.
                if known[part.id].guard is not None or part.id in self.outputs:
                    raise UnsupportedError(f"reading {part.id} back")
                return known[part.id].value
            if isinstance(part, Name) and part.id in self.inputs:
                if any(size != ONE for size in self.inputs[part.id].shape):
                    raise UnsupportedError(f"{part.id} is a pointer")
                return self.inputs[part.id].first
            if isinstance(part, Load) and part.array in self.inputs:
                return _subscript(self.inputs[part.array], part.index)
            return self.scope.resolve(part)

        result = rewrite(parse(source), resolve)
        if next(islice(subexpressions(result), _MAX_TERMS, None), None) is not None:
            raise UnsupportedError("a very long expression")
        return result

    def run(self, statements: list[Any], known: dict[str, _Value]) -> dict[str, _Value]:
        known = dict(known)
        for statement in statements:
            match statement:
                # A local keeps the type of its first value, so one that is assigned twice is left to DaCe.
                case ast.Assign(targets=[ast.Name(id=name)]) if name in self.outputs or name not in known:
                    known[name] = _Value(self.expression(statement.value, known))
                case ast.If():
                    test = self.expression(statement.test, known)
                    then, otherwise = self.run(statement.body, known), self.run(statement.orelse, known)
                    for name in sorted(self.outputs & {*then, *otherwise}):
                        known[name] = _merged(test, then.get(name), otherwise.get(name))
                case ast.Pass():
                    pass
                case _:
                    raise UnsupportedError(f"statement {ast.unparse(statement)}")
        return known


def _merged(test: Expr, then: _Value | None, otherwise: _Value | None) -> _Value:
    if any(value is not None and value.guard is not None for value in (then, otherwise)):
        raise UnsupportedError("nested partial assignments")
    if then is not None and otherwise is not None:
        return then if then == otherwise else _Value(op("if", test, then.value, otherwise.value))
    only = then or otherwise
    assert only is not None
    return _Value(only.value, test if then else op("not", test))
