"""Variables and calls."""

import ast
import builtins
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from hotloop.importers.python import binning, library, order_statistics
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.frames import Closure, Frame
from hotloop.importers.python.iterables import listed
from hotloop.importers.python.joins import plain
from hotloop.importers.python.jumps import RESULT, lowered
from hotloop.importers.python.loops import Loops
from hotloop.importers.python.outside import Caller
from hotloop.importers.python.python_functions import python_type
from hotloop.importers.python.reductions import METHODS
from hotloop.importers.python.registry import PRIMITIVES, WRITTEN_IN_PYTHON, is_registered
from hotloop.importers.python.scalars import known
from hotloop.importers.python.syntax import Definition, definition, span_of
from hotloop.importers.python.ufuncs import apply, is_ufunc
from hotloop.importers.python.values import (
    Bound,
    LocalDict,
    LocalList,
    NotCompiled,
    Outside,
    Unsupported,
    describe,
)
from hotloop.runtime.launch import is_users
from hotloop.support.results import brief
from hotloop.tree.nodes import Line

MAX_DEPTH = 24
_OWN_MODULES = binning.__name__, library.__name__, order_statistics.__name__


class Calls:
    frame: Frame

    def __init__(self, b: Builder, caller: Caller) -> None:
        self.b, self.caller, self.loops = b, caller, Loops(b)
        self._depth = 0

    def evaluate(self, node: ast.expr) -> Any:
        raise NotImplementedError

    def block(self, body: Sequence[ast.stmt]) -> None:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    @contextmanager
    def at(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        """Tells the statements, and whatever is unsupported, where they come from."""
        b, frame = self.b, self.frame
        line, span = b.line, b.span
        if isinstance(frame.function, Outside) and isinstance(node, ast.stmt):
            b.line = Line(frame.function.value.__code__.co_filename, node.lineno)
        b.span = span_of(node) if frame.is_outermost else span
        try:
            try:
                yield
            except (
                ArithmeticError,
                AttributeError,
                LookupError,
                TypeError,
                ValueError,
                RecursionError,
            ) as error:
                raise Unsupported(f"this use is not compiled ({brief(error)})") from error
        except Unsupported as error:
            error.line, error.span = error.line or b.line, error.span or b.span
            raise
        finally:
            b.line, b.span = line, span

    def lookup(self, name: str) -> Any:
        frame: Frame | None = self.frame
        while frame:
            if name in frame.locals:
                if name not in frame.values:
                    raise Unsupported(f"`{name}` may not have a value here")
                return plain(self.b, frame.values[name])
            frame = frame.parent
        if isinstance(function := self.frame.function, Outside):
            return self.caller.variable(function, name)
        return function.__globals__[name] if name in function.__globals__ else getattr(builtins, name)

    def plain(self, value: Any) -> Any:
        """With the items of the caller's lists in their place."""
        if isinstance(value, Outside) and isinstance(value.value, list | tuple):
            return (list if isinstance(value.value, list) else tuple)(
                map(self.plain, self.caller.items(value))
            )
        if type(value) is tuple or (
            isinstance(value, list) and any(isinstance(each, Outside) for each in value)
        ):
            return (tuple if type(value) is tuple else list)(map(self.plain, value))
        return value

    def table(self, value: Any) -> dict:
        return self.caller.mapping(value) if isinstance(value, Outside) else dict(value)

    def owned(self, items: list) -> LocalList:
        (own := LocalList(items)).block = self.b.block
        return own

    def owned_table(self, entries: dict) -> LocalDict:
        (own := LocalDict(entries)).block = self.b.block
        return own

    def changeable(self, items: Any) -> Any:
        if not isinstance(items, LocalList | LocalDict) or items.block is not self.b.block:
            raise Unsupported(f"{describe(items)} is changed in a loop or a branch, or is the caller's")
        self.b.changed_lists.append((items, items.copy()))
        return items

    def change_list(self, items: list, method: str, *args: Any) -> Any:
        args = (listed(self.b, *args),) if method == "extend" else args
        args = (known(self.b, args[0]), *args[1:]) if method in ("insert", "pop") and args else args
        return getattr(self.changeable(items), method)(*args)

    def read_table(self, table: Any, method: str, *args: Any) -> Any:
        entries = self.table(table)
        return (
            entries.get(known(self.b, args[0]), *args[1:])
            if method == "get"
            else tuple(getattr(entries, method)())
        )

    def ufunc_method(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return METHODS[method](self.b, ufunc, *map(self.plain, args), **kwargs)

    def closure(self, node: Definition) -> Closure:
        arguments = node.args
        last = [each.arg for each in (*arguments.posonlyargs, *arguments.args)][::-1]
        pairs = [*zip(last, arguments.defaults[::-1], strict=False)]
        pairs += [
            (each.arg, value)
            for each, value in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
            if value
        ]
        return Closure(node, self.frame, {name: self.evaluate(value) for name, value in pairs})

    def call(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], is_outermost: bool = False
    ) -> Any:
        if isinstance(function, Bound):
            return self.call(function.function, [*function.args, *args], function.kwargs | kwargs)
        if isinstance(function, MethodType) and function.__self__ is self:
            return function(*args, **kwargs)
        if isinstance(function, Closure):
            frame = self._frame(function.node, function.frame.function, function.frame)
            return self._inline(frame, function.node, args, kwargs, function.defaults.__getitem__)
        if isinstance(function, Outside) and is_users(function.value):
            frame = self._frame(node := definition(function.value), function, None)
            frame.is_outermost = is_outermost
            return self._inline(frame, node, args, kwargs, lambda name: self._default(function, node, name))
        if isinstance(function, Outside) and is_users(
            inspect.getattr_static(type(function.value), "__call__", None)
        ):
            return self.call(self.caller.attribute(function, "__call__")[0], args, kwargs)
        if function is isinstance:
            return self._isinstance(*args)
        args, kwargs = (
            [self.plain(each) for each in args],
            {name: self.plain(each) for name, each in kwargs.items()},
        )
        if is_registered(function) and function in PRIMITIVES:
            return PRIMITIVES[function](self.b, *args, **kwargs)
        if is_ufunc(function) and not is_registered(function):
            return apply(self.b, function, *args, **kwargs)
        own = WRITTEN_IN_PYTHON[function] if is_registered(function) else function
        if not (isinstance(own, FunctionType) and own.__module__ in _OWN_MODULES):
            raise NotCompiled(f"{describe(function)} is not compiled")
        defaults = {
            name: each.default
            for name, each in inspect.signature(own).parameters.items()
            if each.default is not each.empty
        }
        try:
            return self._inline(
                self._frame(node := definition(own), own, None), node, args, kwargs, defaults.__getitem__
            )
        except _WrongArguments:
            raise NotCompiled(f"{describe(function)} is not compiled with these arguments") from None

    def _isinstance(self, value: Any, kinds: Any) -> bool:
        own = tuple(
            each.value if isinstance(each, Outside) else each
            for each in (kinds if isinstance(kinds, tuple) else (kinds,))
        )
        return issubclass(type(value.value) if isinstance(value, Outside) else python_type(value), own)

    def _default(self, function: Outside, node: Definition, name: str) -> Any:
        positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        if name in positional:
            return self.caller.fetch(
                f"{function.source}.__defaults__[{positional.index(name) - len(positional)}]", name
            )
        return self.caller.fetch(f"{function.source}.__kwdefaults__[{name!r}]", name)

    @staticmethod
    def _frame(node: Definition, function: Any, parent: Frame | None) -> Frame:
        return Frame(function, lowered(node).locals, lowered(node).liveness, parent)

    def _inline(
        self, frame: Frame, node: Definition, args: Sequence[Any], kwargs: dict[str, Any], default: Any
    ) -> Any:
        frame.values = _bound(node.args, args, dict(kwargs), default)
        if self._depth >= MAX_DEPTH:
            raise NotCompiled("a function calls itself")
        outer, self.frame = getattr(self, "frame", frame), frame
        self._depth += 1
        try:
            self.block(lowered(node).body)
            return plain(self.b, frame.values[RESULT])
        finally:
            self.frame, self._depth = outer, self._depth - 1


class _WrongArguments(NotCompiled):
    def __init__(self) -> None:
        super().__init__("a function is called with the wrong arguments")


def _bound(
    arguments: ast.arguments, args: Sequence[Any], kwargs: dict[str, Any], default: Any
) -> dict[str, Any]:
    positional = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    named = [each.arg for each in (*arguments.args, *arguments.kwonlyargs)]
    values = dict(zip(positional, args, strict=False))
    try:
        for name in dict.fromkeys((*positional[len(args) :], *named)):
            if name not in values:
                values[name] = kwargs.pop(name) if name in kwargs and name in named else default(name)
    except (LookupError, TypeError):
        raise _WrongArguments from None
    if (args[len(positional) :] and not arguments.vararg) or (
        kwargs and (not arguments.kwarg or kwargs.keys() & named)
    ):
        raise _WrongArguments
    rest = ((arguments.vararg, tuple(args[len(positional) :])), (arguments.kwarg, kwargs))
    return values | {each.arg: value for each, value in rest if each}
