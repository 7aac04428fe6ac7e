"""Counts for one program, from its Python source."""

import ast

import numpy as np

from hotloop.programs.survey import Survey

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.FloorDiv: "divide",
    ast.Pow: "power", ast.MatMult: "matrix product", ast.Mod: "remainder",
}  # fmt: skip
_STATEMENTS: dict[type, str] = {
    ast.For: "for", ast.While: "while", ast.If: "if", ast.Assign: "assign", ast.AugAssign: "update",
    ast.Return: "return", ast.Expr: "call",
}  # fmt: skip


def survey_source(source: str) -> Survey:
    survey = Survey()
    _visit(ast.parse(source), 0, survey)
    return survey


def _visit(node: ast.AST, depth: int, survey: Survey) -> None:
    counts = survey.histograms
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # A docstring.
        return
    if type(node) in _STATEMENTS:
        counts["statement"][_STATEMENTS[type(node)]] += 1
    if isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
        counts["loop depth"][str(depth)] += 1
        operators = _operators(node)
        counts["operator"].update(operators)
        if operators:
            survey.samples["operators per statement"].append(len(operators))
    elif isinstance(node, ast.Subscript) and not ast.unparse(node.value).endswith(".shape"):
        counts["subscript"][_subscript(node.slice)] += 1
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        # Only NumPy's own names are kept, so that a profile gives away nothing of the programs.
        if node.func.attr in dir(np) or node.func.attr in dir(np.linalg):
            counts["NumPy function"][node.func.attr] += 1
    elif isinstance(node, ast.FunctionDef):
        node = ast.Module(node.body, [])  # Annotations such as `float64[N]` are no accesses.
    elif isinstance(node, ast.For):
        node = ast.For(node.target, ast.Constant(None), node.body, node.orelse)
    for child in ast.iter_child_nodes(node):
        _visit(child, depth + isinstance(node, ast.For | ast.While), survey)


def _operators(node: ast.AST) -> list[str]:
    """Arithmetic on values; that inside subscripts is left out."""
    if isinstance(node, ast.Subscript):
        return _operators(node.value)
    found = [name for child in ast.iter_child_nodes(node) for name in _operators(child)]
    if isinstance(node, ast.BinOp | ast.AugAssign):
        found.append(_OPERATORS.get(type(node.op), "bitwise"))
    elif isinstance(node, ast.Compare):
        found.append("compare")
    return found


def _subscript(index: ast.expr) -> str:
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    slices = [part for part in parts if isinstance(part, ast.Slice)]
    inner = (node for node in ast.walk(index) if isinstance(node, ast.Subscript))
    if any(not ast.unparse(node.value).endswith(".shape") for node in inner):
        return "indirect"
    if any(ast.unparse(part).endswith(("None", "newaxis")) for part in parts):
        return "new axis"
    if steps := [ast.unparse(part.step) for part in slices if part.step]:
        return "reversed slice" if any(step.startswith("-") for step in steps) else "strided slice"
    if any(part.lower or part.upper for part in slices):
        return "partial slice"
    return "whole axes" if slices else "element or row"
