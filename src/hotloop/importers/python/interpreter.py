"""Runs a function's statements on symbolic values, and so emits its tree. Calls are inlined."""

import ast
import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from hotloop.importers.python import indexing
from hotloop.importers.python.arrays import as_array
from hotloop.importers.python.branches import branch
from hotloop.importers.python.expressions import Expressions
from hotloop.importers.python.flow import bound, read, stops
from hotloop.importers.python.frames import Raised
from hotloop.importers.python.iterables import iterable, listed
from hotloop.importers.python.joins import Held
from hotloop.importers.python.loops import Carried
from hotloop.importers.python.mixed import rank_of
from hotloop.importers.python.operators import operate
from hotloop.importers.python.scalars import expr_of, known
from hotloop.importers.python.shapes import is_dense, reshape
from hotloop.importers.python.ufuncs import require_cast
from hotloop.importers.python.values import (
    NotCompiled,
    Outside,
    View,
    describe,
    is_number,
    type_of,
)
from hotloop.runtime.launch import LIBRARIES
from hotloop.tree.expr import loads

_COUNTED = 2**16


class Interpreter(Expressions):
    def block(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            with self.at(node):
                self._statement(node)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign():
                self._update(node)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.If(test, body, orelse):
                arms = [partial(self.block, body), partial(self.block, orelse)]
                if isinstance(holds := self.test(test), bool):
                    arms[not holds]()
                else:
                    branch(self.b, self.frame, holds, [*arms], self.frame.liveness.after[node])
            case ast.For(target, items, body):
                until = stops(node)

                def iteration(value: Any) -> None:
                    self.assign(target, value)
                    self.block(body)

                found = iterable(self.b, self.plain(self.evaluate(items)))
                self.loops.over(
                    self.frame,
                    found,
                    iteration,
                    self._carried(node),
                    partial(self.test, until) if until else None,
                )
            case ast.While(test, body):
                self.loops.while_(
                    self.frame, partial(self.test, test), partial(self.block, body), self._carried(node)
                )
            case ast.Raise(ast.expr() as exception):
                self._raise(exception)
            case ast.Assert(test, message) if __debug__:
                fail = partial(self._raise, AssertionError, message)
                if (holds := self.test(test)) is False:
                    fail()
                elif holds is not True:
                    branch(self.b, self.frame, holds, [lambda: None, fail], None)  # type: ignore[arg-type]
            case ast.FunctionDef(name, decorator_list=[]):
                self.bind(name, self.closure(node))
            case ast.Delete(targets) if all(isinstance(each, ast.Name) for each in targets):
                for name in bound(*targets):
                    self.lookup(name)
                    del self.frame.values[name]
            case ast.Import(names) if all(each.name in LIBRARIES for each in names):
                for each in names:
                    own = each.name if each.asname else each.name.partition(".")[0]
                    self.bind(each.asname or own, importlib.import_module(own))
            case ast.ImportFrom(str(module), names, 0) if module in LIBRARIES:
                for each in names:
                    self.bind(each.asname or each.name, getattr(importlib.import_module(module), each.name))
            case ast.With([ast.withitem(ast.Call(function, [], keywords), None)], body) if self._only_warns(
                function, keywords
            ):
                self.block(body)
            case ast.Pass() | ast.AnnAssign() | ast.Global() | ast.Nonlocal() | ast.Assert():
                pass
            case _:
                raise NotCompiled(f"`{ast.unparse(node).split()[0].rstrip(':')}` is not compiled")

    def _only_warns(self, function: ast.expr, keywords: list[ast.keyword]) -> bool:
        return self.evaluate(function) is np.errstate and all(
            self.evaluate(each.value) in ("ignore", "warn") for each in keywords
        )

    def _carried(self, node: ast.For | ast.While) -> Carried:
        liveness, target = self.frame.liveness, getattr(node, "target", None)
        header = [target, stops(node)] if isinstance(node, ast.For) else [node.test]
        changed = bound(*node.body, *filter(None, header))
        # A while loop's test runs at the end of the body, but a flag of a `for` can end a loop around it too.
        live = (
            liveness.at_head[node]
            | liveness.after[node]
            | read(stops(node) if isinstance(node, ast.For) else node.test)
        )
        return Carried(changed, live, target.id if isinstance(target, ast.Name) else "i")

    def _raise(self, exception: ast.expr | type, *given: ast.expr | None) -> None:
        b = self.b
        if b.block is b.top:
            b.raises("an exception")
        arguments = [each for each in given if each]
        if isinstance(exception, ast.Call) and not exception.keywords:
            arguments, exception = exception.args, exception.func
        kind = self.evaluate(exception) if isinstance(exception, ast.expr) else exception
        own = kind.value if isinstance(kind, Outside) else kind
        if not (isinstance(own, type) and issubclass(own, BaseException)):
            raise NotCompiled("what is raised is no class of exception")
        texts = [repr(each.value) for each in arguments if isinstance(each, ast.Constant)]
        if len(texts) < len(arguments):
            b.vague_errors.append((b.span, b.line))
        name = kind.source if isinstance(kind, Outside) else f"library({own.__module__!r}, {own.__name__!r})"
        b.emit(b.abort(f"{name}({', '.join(texts)})"))
        raise Raised

    def bind(self, name: str, value: Any) -> None:
        frame = self.frame
        if name not in frame.locals:
            raise NotCompiled(f"`{name}` is a global variable, or belongs to another function")
        cell = frame.cells.get(name)
        # An index stays an expression, so that its range is known.
        if (
            cell
            and is_number(value)
            and type_of(value).dtype == self.b.arrays[cell.array].dtype
            and loads(expr_of(value))
        ):
            self.b.assign(cell, expr_of(value))
            if type_of(value).maybe:
                self.b.assign(self.b.rank_cell(cell), rank_of(value))
            self.b.changed()
            value = Held(cell, type_of(value))
        frame.values[name] = value

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Tuple(parts) | ast.List(parts):
                items = listed(self.b, self.plain(value))
                stars = [n for n, part in enumerate(parts) if isinstance(part, ast.Starred)]
                if stars and len(items) >= len(parts) - 1:
                    end = len(items) - len(parts) + stars[0] + 1
                    items[stars[0] : end] = [self.owned(items[stars[0] : end])]
                if len(items) != len(parts):
                    self.b.raises("ValueError: the number of values to unpack")
                for part, each in zip(parts, items, strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, each)
            case ast.Subscript(owner, key):
                self._store(self.evaluate(owner), self.plain(self.evaluate(key)), value)
            case ast.Attribute(owner, name):
                self._set_attribute(self.evaluate(owner), name, value)

    def _store(self, owner: Any, key: Any, value: Any, old: Any = None) -> None:
        if isinstance(owner, View):
            indexing.set_(self.b, owner, key, self.plain(value))
        elif old is not value or not isinstance(value, View):
            self.changeable(owner)[known(self.b, key)] = value

    def _set_attribute(self, owner: Any, name: str, value: Any) -> None:
        b = self.b
        if (
            isinstance(owner, View)
            and name == "shape"
            and not owner.source
            and b.block is b.top
            and is_dense(b, owner)
        ):
            new = reshape(b, owner, value)
            owner.element, owner.shape, owner.selection = new.element, new.shape, None
        elif isinstance(owner, View) and name in ("real", "imag"):
            indexing.set_(b, self.attribute(owner, name), ..., value)
        elif not (
            isinstance(owner, Outside) and isinstance(value, View) and self.is_stored(owner, name, value)
        ):
            raise NotCompiled(f"an attribute of {describe(owner)} is set")

    def is_stored(self, owner: Outside, name: str, value: View) -> bool:
        """As after `self.u += 1`, which binds the attribute to the array that it already holds."""
        found, is_property = (
            self.caller.attribute(owner, name) if hasattr(owner.value, name) else (None, False)
        )
        return found is value and not is_property and type(owner.value).__setattr__ is object.__setattr__

    def _update(self, node: ast.AugAssign) -> None:
        b, target, kind = self.b, node.target, type(node.op)
        if isinstance(target, ast.Name):
            old, save = self.lookup(target.id), partial(self.bind, target.id)
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            old, save = self.attribute(owner, target.attr), partial(self._set_attribute, owner, target.attr)
        else:
            owner, key = self.evaluate(target.value), self.plain(self.evaluate(target.slice))
            save = partial(self._store, owner, key, old=(old := self.item(owner, key)))
            if isinstance(owner, View) and isinstance(old, View):
                self._update_part(old, owner, kind, self.plain(self.evaluate(node.value)), save)
                return
        value = self.plain(self.evaluate(node.value))
        if isinstance(old, list) and kind is ast.Add:
            self.changeable(old).extend(listed(b, value))
        elif isinstance(old, list | Outside):
            raise NotCompiled(f"{describe(old)} is changed in place")
        else:
            is_count = kind in (ast.Add, ast.Sub) and type(value) is int and abs(value) <= _COUNTED
            save(operate(b, kind, old, value, out=old if isinstance(old, View) else None, is_count=is_count))

    def _update_part(
        self, part: View, whole: View, kind: type, value: Any, save: Callable[[Any], None]
    ) -> None:
        if part.element.array == whole.element.array:
            operate(self.b, kind, part, value, out=part)
            return
        new = as_array(self.b, operate(self.b, kind, part, value))
        require_cast(self.b, new.dtype, part.dtype)
        if new.ndim > part.ndim:
            self.b.raises("ValueError: non-broadcastable output operand")
        save(new)
