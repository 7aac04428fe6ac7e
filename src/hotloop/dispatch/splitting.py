"""Cuts a function at what the tree cannot express. Python runs that, and the rest is compiled.

Each stretch becomes a function of its own, which is cut again if it has to be.
"""

import ast
import copy
import functools
import itertools
from collections.abc import Callable, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

from hotloop.importers.python.flow import Liveness, Names, bound, captured, own_nodes, parameters, read
from hotloop.importers.python.syntax import GENERATED, definition, span_of
from hotloop.importers.python.values import Span
from hotloop.runtime.launch import fingerprint, is_library_object

_SEES_ITS_FRAME = frozenset(
    ("locals", "vars", "dir", "eval", "exec", "super", "breakpoint", "_getframe", "currentframe")
)
_FOR_PYTHON = (
    ast.Return, ast.Break, ast.Continue, ast.Global, ast.Nonlocal, ast.Try, ast.TryStar, ast.Match,
    ast.Delete, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef,
)  # fmt: skip
_WORK = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.AugAssign, ast.For, ast.While)


def split(function: FunctionType, span: Span, compiled: Callable, callee: Callable) -> FunctionType | None:
    """The function that Python runs. `compiled` wraps each stretch, and `callee` what Python calls."""
    node = copy.deepcopy(definition(function), {id(getattr(definition(function), "lowered", None)): None})
    body: list[ast.stmt] = (
        node.body
        if isinstance(node, ast.FunctionDef)
        else [ast.copy_location(ast.Return(node.body), node.body)]
    )
    if _SEES_ITS_FRAME & set(function.__code__.co_names):
        return None
    cutter = _Cutter(function, body, parameters(node.args), span)
    body = cutter.isolated(body)
    cutter.liveness = Liveness(body)
    body = cutter.block(body, frozenset(parameters(node.args)))
    if not cutter.stretches and not cutter.calls_function:
        return None
    stretches = {name: compiled(_made(function, own, {})) for name, own in cutter.stretches.items()}
    driver = _definition(function.__code__.co_name, node.args, body, node)
    made = _made(function, driver, stretches | {cutter.prefix: callee})
    made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return made


def _definition(
    name: str, arguments: ast.arguments | Sequence[str], body: list[ast.stmt], where: ast.AST
) -> ast.FunctionDef:
    node = ast.parse(
        f"def f({'' if isinstance(arguments, ast.arguments) else ', '.join(arguments)}): pass"
    ).body[0]
    assert isinstance(node, ast.FunctionDef)
    node.name, node.body = name, body
    if isinstance(arguments, ast.arguments):
        node.args = arguments
    return ast.fix_missing_locations(ast.copy_location(node, where))


def _made(model: FunctionType, node: ast.FunctionDef, extra: dict[str, Any]) -> FunctionType:
    """A function with the model's globals and closure."""
    old = model.__code__
    cells = dict(zip(old.co_freevars, model.__closure__ or (), strict=True)) | {
        name: CellType(value) for name, value in extra.items()
    }
    # Under its own name it would become a variable of the function around it.
    name, node.name = node.name, "<function>"
    outer = _definition("outer", list(cells), [node], node)
    code = compile(ast.Module([outer], []), old.co_filename, "exec", dont_inherit=True)
    for wanted in ("outer", node.name):
        code = next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == wanted)
    code, node.name = code.replace(co_name=name, co_qualname=name), name
    GENERATED[old.co_filename, code.co_firstlineno, fingerprint(code)] = node
    return FunctionType(code, model.__globals__, closure=tuple(cells[each] for each in code.co_freevars))


def _contains(node: ast.stmt | ast.expr, span: Span) -> bool:
    own = span_of(node)
    return own[:2] <= span[:2] and span[2:] <= own[2:]


def _blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    return [node.body, node.orelse] if isinstance(node, ast.If | ast.For | ast.While) else []


def _operands(node: ast.AST) -> list[ast.expr] | None:
    """In the order in which Python evaluates them. None if it may skip some, or evaluate them later."""
    match node:
        case ast.Call(function, args, keywords):
            return [function, *args, *(each.value for each in keywords)]
        case ast.Compare(ops=[_]) | ast.BinOp() | ast.UnaryOp() | ast.Tuple() | ast.List() | ast.Attribute():
            pass
        case ast.Subscript() | ast.Slice() | ast.Starred() | ast.Name() | ast.Constant():
            pass
        case _:
            return None
    return [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]


class _Cutter:
    def __init__(self, function: FunctionType, body: list[ast.stmt], given: list[str], span: Span) -> None:
        self._function, self._span = function, span
        every = [each for node in body for each in ast.walk(node)]
        self._shared = frozenset(
            n for each in every if isinstance(each, ast.Global | ast.Nonlocal) for n in each.names
        )
        self._locals = (bound(*body) | set(given)) - {
            n for s in body for e in own_nodes(s) if isinstance(e, ast.Global | ast.Nonlocal) for n in e.names
        }
        self._captured = captured(body) & self._locals
        self._deleted = bound(*(each for each in every if isinstance(each, ast.Delete | ast.ExceptHandler)))
        taken = read(*body) | self._locals
        self.prefix = next(
            f"_part{n}" for n in itertools.count() if not any(e.startswith(f"_part{n}") for e in taken)
        )
        self.liveness = Liveness([])
        self.stretches: dict[str, ast.FunctionDef] = {}
        self.calls_function = False
        self._in_python: set[ast.stmt] = set()
        self._count = 0

    def _name(self) -> str:
        self._count += 1
        return f"{self.prefix}_{self._count}"

    def isolated(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """With the unsupported expression in a statement of its own, where that keeps the order."""
        result: list[ast.stmt] = []
        for node in body:
            if not _contains(node, self._span):
                result.append(node)
                continue
            for block in _blocks(node):
                block[:] = self.isolated(block)
            value = (
                node.value if isinstance(node, ast.Assign | ast.Return | ast.Expr | ast.AugAssign) else None
            )
            # `x += f()` reads x first, which only a local variable survives.
            is_safe = not isinstance(node, ast.AugAssign) or (
                isinstance(node.target, ast.Name) and node.target.id not in self._shared
            )
            if (
                value is None
                or not is_safe
                or any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))
            ):
                self._in_python.add(node)
            elif _contains(value, self._span):
                node.value = self._hoisted(value, result)  # type: ignore[attr-defined]
            else:
                node.value = self._saved(value, result)  # type: ignore[attr-defined]
                self._in_python.add(node)
            result.append(node)
        return result

    def _saved(self, value: ast.expr, before: list[ast.stmt]) -> ast.expr:
        is_steady = isinstance(value, ast.Name) and value.id in self._locals - self._shared
        if is_steady or isinstance(value, ast.Constant):
            return value
        if isinstance(value, ast.Starred):
            value.value = self._saved(
                ast.copy_location(ast.Tuple([copy.copy(value)], ast.Load()), value), before
            )
            return value
        if isinstance(value, ast.Slice) or (
            isinstance(value, ast.Tuple) and any(isinstance(e, ast.Slice) for e in value.elts)
        ):
            return _with_operands(value, [self._saved(each, before) for each in _operands(value) or ()])
        self._locals |= {name := self._name()}
        before.append(
            ast.fix_missing_locations(
                ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), value)
            )
        )
        return ast.copy_location(ast.Name(name, ast.Load()), value)

    def _hoisted(self, value: ast.expr, before: list[ast.stmt]) -> ast.expr:
        """What is left of `value` once all up to the unsupported part has been evaluated `before` it."""
        operands = _operands(value) or []
        place = next((n for n, each in enumerate(operands) if _contains(each, self._span)), None)
        is_call = isinstance(value, ast.Call)
        if place is not None and not (is_call and place == 0 and span_of(operands[0]) == self._span):
            earlier = [
                self._earlier(each, before, is_call and n == 0) for n, each in enumerate(operands[:place])
            ]
            return _with_operands(
                value, [*earlier, self._hoisted(operands[place], before), *operands[place + 1 :]]
            )
        value = _with_operands(
            value, [self._earlier(each, before, is_call and n == 0) for n, each in enumerate(operands)]
        )
        if isinstance(value, ast.Call) and self._may_be_users(value.func):
            self.calls_function = True
            value.func = ast.copy_location(
                ast.Call(ast.Name(self.prefix, ast.Load()), [value.func], []), value
            )
        count, result = len(before), self._saved(value, before)
        if len(before) == count:  # It is a variable that the importer could not read.
            self._locals |= {name := self._name()}
            before.append(
                ast.fix_missing_locations(
                    ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), value)
                )
            )
            result = ast.copy_location(ast.Name(name, ast.Load()), value)
        self._in_python.add(before[-1])
        return result

    def _earlier(self, value: ast.expr, before: list[ast.stmt], is_callee: bool) -> ast.expr:
        """A function is looked up where it is called, and only the object of a method before that."""
        if not is_callee:
            return value if isinstance(value, ast.Lambda) else self._saved(value, before)
        root = value
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name):
            return value
        if isinstance(value, ast.Attribute):
            return _with_operands(value, [self._saved(value.value, before)])
        return self._saved(value, before)

    def _may_be_users(self, callee: ast.expr) -> bool:
        root = callee
        while isinstance(root, ast.Attribute):
            root = root.value
        if (
            not isinstance(root, ast.Name)
            or root.id in self._locals
            or root.id in self._function.__code__.co_freevars
        ):
            return True
        value = self._function.__globals__.get(root.id)
        return value is not None and not is_library_object(value)

    def block(self, body: list[ast.stmt], assigned: Names) -> list[ast.stmt]:
        """`assigned` are the variables that certainly have a value."""
        result: list[ast.stmt] = []
        pending: list[ast.stmt] = []
        at_start = assigned
        for node in body:
            is_plain = self._can_move(node, assigned)
            if is_plain or self._can_end(node, assigned):
                pending.append(node)
            after = _assigned_after(node, assigned) - self._deleted
            # A function that was defined here reads its variables from this frame.
            if not is_plain or bound(node) & self._captured:
                is_moved = bool(pending) and pending[-1] is node
                result += self._stretch(pending, at_start, after if is_moved else assigned)
                for number, block in enumerate(() if is_moved else _blocks(node)):
                    block[:] = self.block(
                        block,
                        assigned
                        | (bound(node.target) if isinstance(node, ast.For) and not number else frozenset()),
                    )
                result += [] if is_moved else [node]
                pending, at_start = [], after
            assigned = after
        return result + self._stretch(pending, at_start, assigned)

    def _is_self_contained(self, node: ast.stmt, assigned: Names) -> bool:
        inner = list(own_nodes(node))
        # A closure that outlives a stretch would keep the variables of that stretch.
        calls = [each for each in inner if isinstance(each, ast.Call)]
        used_at_once = {id(arg) for each in calls for arg in each.args if isinstance(arg, ast.GeneratorExp)}
        used_at_once |= (
            {id(node.value)}
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple)
            else set()
        )
        return not (
            any(each in self._in_python for each in inner if isinstance(each, ast.stmt))
            or any(
                isinstance(each, ast.Lambda | ast.GeneratorExp) and id(each) not in used_at_once
                for each in inner
            )
            or bound(node) & self._shared
            or read(node) & self._locals & self._shared
            or (read(node) & self.liveness.before[node] & self._locals) - assigned
        )

    def _can_move(self, node: ast.stmt, assigned: Names) -> bool:
        lacking = (bound(node) & self.liveness.after[node]) - _assigned_after(node, assigned)
        is_risky = bool(_blocks(node)) and bool(bound(node) & self._captured)
        return not (_needs_python(node) or lacking or is_risky) and self._is_self_contained(node, assigned)

    def _can_end(self, node: ast.stmt, assigned: Names) -> bool:
        return isinstance(node, ast.Return) and self._is_self_contained(node, assigned)

    def _stretch(self, body: list[ast.stmt], assigned: Names, afterwards: Names) -> list[ast.stmt]:
        if not any(isinstance(each, _WORK) for node in body for each in ast.walk(node)):
            return body
        returns = isinstance(body[-1], ast.Return)
        outputs = [] if returns else sorted(bound(*body) & self.liveness.after[body[-1]])
        inputs = sorted(
            (read(*body) | set(outputs)) & self.liveness.before[body[0]] & self._locals & assigned
        )
        name, results = self._name(), "".join(f"{each}, " for each in outputs)
        call = f"{name}({', '.join(inputs)})"
        text = f"return {call}" if returns else f"[{results}] = {call}"
        # Where a stretch has turned out to be no faster, its statements run here without a call.
        driver = _parsed(f"if {name}.is_useful: {text}", body[0])
        driver.orelse = copy.deepcopy(body)  # type: ignore[attr-defined]
        ending = [] if returns else [_parsed(f"return ({results})", body[-1], at_end=True)]
        self.stretches[name] = _definition(self._function.__code__.co_name, inputs, [*body, *ending], body[0])
        spent = [
            each
            for each in inputs
            if each.startswith(self.prefix) and each not in self.liveness.after[body[-1]]
        ]
        if returns or not spent:
            return [driver]
        return [driver, _parsed(f"del {', '.join(spent)}", body[-1])]


def _parsed(text: str, where: ast.stmt, at_end: bool = False) -> ast.stmt:
    node = ast.parse(text).body[0]
    for each in ast.walk(node):
        ast.copy_location(each, where)
        if at_end and hasattr(each, "lineno"):
            each.lineno, each.col_offset = span_of(where)[2:]  # type: ignore[attr-defined]
    return node


def _needs_python(node: ast.AST, in_loop: bool = False) -> bool:
    if isinstance(node, ast.Break | ast.Continue):
        return not in_loop
    if isinstance(node, ast.For | ast.While):
        return any(_needs_python(each, True) for each in node.body) or any(
            _needs_python(each, in_loop) for each in node.orelse
        )
    return isinstance(node, _FOR_PYTHON) or any(
        _needs_python(each, in_loop) for each in ast.iter_child_nodes(node)
    )


def _assigned_after(node: ast.stmt, assigned: Names) -> Names:
    if isinstance(node, ast.If):
        arms = [
            functools.reduce(lambda names, each: _assigned_after(each, names), arm, assigned)
            for arm in _blocks(node)
        ]
        return arms[0] & arms[1]
    match node:
        case ast.Assign(targets):
            return assigned | bound(*targets)
        case (
            ast.AnnAssign(value=ast.expr())
            | ast.Import()
            | ast.ImportFrom()
            | ast.FunctionDef()
            | ast.ClassDef()
        ):
            return assigned | bound(node)
        case ast.With(body=body) if (
            ast.unparse(node.items[0].context_expr).partition("(")[0].endswith("errstate")
        ):
            return functools.reduce(lambda names, each: _assigned_after(each, names), body, assigned)
    return assigned


def _with_operands(node: ast.expr, operands: list[ast.expr]) -> ast.expr:
    new = dict(zip(map(id, _operands(node) or ()), operands, strict=True))
    for holder in (node, *getattr(node, "keywords", ())):
        for name, old in ast.iter_fields(holder):
            setattr(
                holder,
                name,
                [new.get(id(each), each) for each in old] if isinstance(old, list) else new.get(id(old), old),
            )
    return node
