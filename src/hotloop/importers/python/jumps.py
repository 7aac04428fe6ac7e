"""Rewrites `break`, `continue` and `return` as flags and branches, since the tree has no jumps."""

import ast
from collections.abc import Sequence
from typing import Any, TypeVar

from hotloop.importers.python.flow import Liveness, Names, bound, own_nodes, parameters
from hotloop.importers.python.syntax import Definition
from hotloop.importers.python.values import Unsupported

RESULT, RETURNED = ".result", ".returned"
N = TypeVar("N", bound=ast.AST)


class Lowered:
    """A function's body without jumps. It leaves its value in the variable `RESULT`."""

    def __init__(self, node: Definition) -> None:
        body = node.body if isinstance(node, ast.FunctionDef) else [_at(ast.Return(node.body), node.body)]
        for each in (inner for statement in body for inner in own_nodes(statement)):
            if isinstance(each, ast.Yield | ast.YieldFrom | ast.Await):
                raise Unsupported("it is a generator or a coroutine")
        ending = [] if _always_leaves(body) else [_at(ast.Return(None), body[-1])]
        self.body = [_set(RETURNED, False, body[0]), *_block([*body, *ending], "")]
        declared = {
            n
            for s in body
            for each in own_nodes(s)
            if isinstance(each, ast.Global | ast.Nonlocal)
            for n in each.names
        }
        self.locals: Names = (bound(*self.body) | set(parameters(node.args))) - declared
        self.liveness = Liveness(self.body, frozenset({RESULT}))


def lowered(node: Definition) -> Lowered:
    if not hasattr(node, "lowered"):
        node.lowered = Lowered(node)  # type: ignore[union-attr]
    return node.lowered  # type: ignore[union-attr]


def _at(new: N, old: ast.AST) -> N:
    return ast.fix_missing_locations(ast.copy_location(new, old))


def _set(name: str, value: Any, where: ast.AST) -> ast.stmt:
    value = value if isinstance(value, ast.expr) else ast.Constant(value)
    return _at(ast.Assign([ast.Name(name, ast.Store())], value), where)


def _any(flags: Sequence[str], where: ast.AST) -> ast.expr:
    tests: list[ast.expr] = [ast.Name(flag, ast.Load()) for flag in flags]
    return _at(ast.BoolOp(ast.Or(), tests) if tests[1:] else tests[0], where)


def _always_leaves(body: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return | ast.Break | ast.Continue | ast.Raise)
        or (isinstance(node, ast.If) and _always_leaves(node.body) and _always_leaves(node.orelse))
        for node in body
    )


def _flags(node: ast.AST, loop: str) -> list[str]:
    """Those that the statement may set. `loop` names the one around it."""
    match node:
        case ast.Return():
            return [RETURNED]
        case ast.Break() | ast.Continue():
            return [f"{loop}.{type(node).__name__}"]
        case ast.For() | ast.While():
            inner = [flag for each in node.body for flag in _flags(each, "") if flag == RETURNED]
            return sorted({*inner, *(flag for each in node.orelse for flag in _flags(each, loop))})
        case ast.If() | ast.With():
            return sorted({flag for each in ast.iter_child_nodes(node) for flag in _flags(each, loop)})
    return []


def _unless(flags: Sequence[str], body: list[ast.stmt], where: ast.AST) -> list[ast.stmt]:
    return [_at(ast.If(_any(flags, where), [], body), where)] if flags and body else body


def _block(body: Sequence[ast.stmt], loop: str) -> list[ast.stmt]:
    done: list[ast.stmt] = []
    for position, node in enumerate(body):
        rest, flags = list(body[position + 1 :]), _flags(node, loop)
        if not flags:
            done += _statement(node, loop)
            continue
        if isinstance(node, ast.If) and (_always_leaves(node.body) or _always_leaves(node.orelse)):
            arms = [
                _block(arm if _always_leaves(arm) else arm + rest, loop) for arm in (node.body, node.orelse)
            ]
            return [*done, _at(ast.If(node.test, *arms), node)]
        rest = [] if _always_leaves([node]) else rest
        return done + _statement(node, loop) + _unless(flags, _block(rest, loop), node)
    return done


def _statement(node: ast.stmt, loop: str) -> list[ast.stmt]:
    match node:
        case ast.Return(value):
            return [_set(RESULT, value, node), _set(RETURNED, True, node)]
        case ast.Break() | ast.Continue():
            return [_set(_flags(node, loop)[0], True, node)]
        case ast.If(test, body, orelse):
            return [_at(ast.If(test, _block(body, loop), _block(orelse, loop)), node)]
        case ast.With(items, body):
            return [_at(ast.With(items, _block(body, loop)), node)]
        case ast.For() | ast.While():
            return _loop(node, loop)
    return [node]


def _loop(node: ast.For | ast.While, outer: str) -> list[ast.stmt]:
    own = f".{node.lineno}.{node.col_offset}"
    flags = sorted({flag for each in node.body for flag in _flags(each, own)})
    ending = [flag for flag in flags if not flag.endswith("Continue")]
    body = [*(_set(flag, False, node) for flag in flags if flag not in ending), *_block(node.body, own)]
    if isinstance(node, ast.For):
        loop: ast.stmt = ast.For(node.target, node.iter, body, [])
        loop.until = _any(ending, node) if ending else None  # type: ignore[attr-defined]
    else:
        goes_on = ast.IfExp(_any(ending, node), ast.Constant(False), node.test) if ending else node.test
        loop = ast.While(goes_on, body, [])
    before = [_set(flag, False, node) for flag in ending if flag != RETURNED]
    return [*before, _at(loop, node), *_unless(ending, _block(node.orelse, outer), node)]
