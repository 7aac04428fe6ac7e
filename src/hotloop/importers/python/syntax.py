"""The syntax tree of a function, from the source that it was really compiled from."""

import ast
import inspect
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from hotloop.importers.python.values import Span, Unsupported
from hotloop.runtime.launch import fingerprint

Definition = ast.FunctionDef | ast.Lambda
GENERATED: dict[tuple[str, int, str], ast.FunctionDef] = {}
"""The definitions of functions that were cut out of another, by file, line and fingerprint."""
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def span_of(node: ast.stmt | ast.expr) -> Span:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def definition(function: FunctionType) -> Definition:
    code = function.__code__
    if generated := GENERATED.get((code.co_filename, code.co_firstlineno, fingerprint(code))):
        return generated
    if code.co_flags & _SUSPENDS:
        raise Unsupported(f"`{code.co_name}` is a generator or a coroutine")
    if "." in code.co_qualname and any(name.startswith("_") and "__" in name[2:-2] for name in code.co_names):
        raise Unsupported(f"`{code.co_name}` uses a private name of its class")
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if (found := _find(text, code, fingerprint(code))) is None:
        raise Unsupported(f"the source of `{code.co_name}` is missing, or has changed since it was imported")
    return found


@lru_cache(maxsize=16)
def _parsed(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@lru_cache(maxsize=256)
def _find(text: str, code: CodeType, wanted: str) -> Definition | None:
    module, line = _parsed(text), code.co_firstlineno
    holders = [node for node in module.body if _first_line(node) <= line <= (node.end_lineno or 0)]
    # A notebook compiles each statement by itself, which can give other bytecode.
    for unit in (module, ast.Module(holders, [])):
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(unit, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        twin = next(
            (c for c in _nested(compiled) if c.co_firstlineno == line and fingerprint(c) == wanted), None
        )
        if twin is not None:
            nodes = [n for holder in holders for n in ast.walk(holder) if isinstance(n, Definition)]
            fitting = [n for n in nodes if _first_line(n) == line and _holds(n, twin)]
            return fitting[-1] if fitting else None
    return None


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _holds(node: Definition, code: CodeType) -> bool:
    """Several lambdas can share a line."""
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name
    first, last = span_of(node.body)[:2], span_of(node.body)[2:]
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and c is not None and d]
    return code.co_name == "<lambda>" and all(first <= start and end <= last for start, end in spans)
