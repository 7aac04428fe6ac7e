"""The caller's values: arguments, globals, closures and attributes. Each one that is read gets a guard."""

import builtins
import inspect
from functools import partial
from itertools import pairwise
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from hotloop.importers.python.builder import Builder
from hotloop.importers.python.iterables import make_range
from hotloop.importers.python.scalars import passed_number
from hotloop.importers.python.sizes import at_most
from hotloop.importers.python.values import (
    MAX_ITEMS,
    PYTHON_TYPES,
    Bound,
    NotWorthCompiling,
    Outside,
    Unsupported,
    View,
    describe,
    dtype_name,
)
from hotloop.runtime.launch import Compiled, is_library_object
from hotloop.tree.blocks import position
from hotloop.tree.expr import ONE, ZERO, Expr, Load, Name
from hotloop.tree.nodes import Array


class Caller:
    def __init__(self, b: Builder, fixes_constants: bool) -> None:
        """With `fixes_constants`, the kernel is only for today's values of global integers."""
        self._b, self._entry, self._fixes_constants = b, b.entry, fixes_constants
        self._values: dict[str, Any] = {}
        self.arrays: dict[str, View] = {}
        """By the launcher's variable."""

    def fetch(self, text: str, stem: str) -> Any:
        name = text if text.isidentifier() else self._entry.define(text)
        if name not in self._values:
            self._values[name] = self._imported(name, self._entry.value(name), stem)
        return self._values[name]

    def _imported(self, name: str, value: Any, stem: str) -> Any:
        entry = self._entry
        if type(value) in PYTHON_TYPES.values() or isinstance(value, np.number | np.bool):
            return passed_number(self._b, name, stem)
        if type(value) is np.ndarray:
            return self._array(name, value, stem)
        if value is None or value is ...:
            entry.guard(f"{name} is {value}")
            return value
        if type(value) in (str, tuple, slice, range, list, dict):
            entry.guard(f"type({name}) is {type(value).__name__}")
        if type(value) is str:
            entry.guard(f"{name} == {value!r}")
            return value
        if type(value) is tuple:
            return tuple(self.items(Outside(value, name), stem))
        if type(value) in (slice, range):
            ends = [self.fetch(f"{name}.{each}", stem) for each in ("start", "stop", "step")]
            return slice(*ends) if type(value) is slice else make_range(self._b, *ends)
        if type(value) is FunctionType and not is_library_object(value):
            entry.pin(f"{name}.__code__")
        elif is_library_object(value) or isinstance(value, ModuleType | type):
            entry.pin(name)
            is_own = isinstance(value, ModuleType | type) and not is_library_object(value)
            return Outside(value, name) if is_own else value
        elif type(value) not in (list, dict):
            entry.pin(f"type({name})")
        if isinstance(value, np.ndarray):
            raise NotWorthCompiling(
                f"`{stem}` is a {type(value).__name__}, whose operations NumPy has to run"
            )
        callee = self._callable(name, value, stem)
        return Outside(value, name) if callee is None else callee

    def _callable(self, name: str, value: Any, stem: str) -> Any:
        if isinstance(value, Compiled):
            return Bound(self.fetch(f"{name}.py_func", stem), ())
        if type(value) is MethodType:
            return Bound(self.fetch(f"{name}.__func__", stem), (self.fetch(f"{name}.__self__", "self"),))
        if type(value) is partial:
            keywords = self.mapping(self.fetch(f"{name}.keywords", stem))
            return Bound(self.fetch(f"{name}.func", stem), self.fetch(f"{name}.args", stem), keywords)
        return None

    def _array(self, name: str, value: np.ndarray, stem: str) -> View:
        b, entry = self._b, self._entry
        entry.guard(f"type({name}) is ndarray")
        for other, view in self.arrays.items():
            if entry.value(other) is value:
                entry.guard(f"{name} is {other}")
                return view
        if value.dtype.kind not in "biufc":
            entry.guard(f"{name}.dtype.kind not in 'biufc'")
            raise NotWorthCompiling(f"`{stem}` holds no numbers")
        entry.guard(f"{name}.dtype == dtypes[{value.dtype.str!r}]")
        if not value.size:
            entry.guard(f"not {name}.size")
            raise NotWorthCompiling(f"`{stem}` is empty")
        dtype = dtype_name(value.dtype)
        shape = [
            self._size(each, f"{stem}_n{axis}") for axis, each in enumerate(entry.unpack(f"{name}.shape"))
        ]
        for size in shape:
            b.sizes.holds(at_most(1, size))
            b.sizes.extents.add(size.id)
        order, strides = self._layout(name, value, stem)
        array = Array(dtype, tuple(shape[axis] for axis in order) or (ONE,), "argument", strides)
        b.passed[own := b.declare(stem, array)] = name
        index = tuple(position(value.ndim)[axis] for axis in order) or (ZERO,)
        self.arrays[name] = View(Load(own, index), tuple(shape), dtype, source=name)
        return self.arrays[name]

    def _size(self, variable: str, stem: str) -> Name:
        b = self._b
        b.symbols[name := b.fresh(stem)] = "int64"
        b.passed[name] = b.sizes.fixed[name] = variable
        return Name(name)

    def _layout(self, name: str, value: np.ndarray, stem: str) -> tuple[list[int], tuple[Expr, ...] | None]:
        """The axes from the slowest, and their strides unless the array is dense."""
        entry, axes, size = self._entry, list(range(value.ndim)), value.itemsize
        if entry.decide(f"{name}.flags.c_contiguous"):
            return axes, None
        if entry.decide(f"{name}.flags.f_contiguous"):
            return axes[::-1], None
        steps = entry.unpack(f"{name}.strides")
        if entry.decide(" or ".join(f"{step} % {size}" for step in steps)):
            raise NotWorthCompiling(f"the elements of `{stem}` are not a whole number of elements apart")
        order = sorted(axes, key=lambda axis: -abs(value.strides[axis]))
        for slow, fast in pairwise(order):
            entry.guard(f"abs({steps[slow]}) >= abs({steps[fast]})")
        strides: list[Expr] = [
            self._size(entry.define(f"{steps[n]} // {size}"), f"{stem}_s{n}") for n in order
        ]
        if entry.decide(f"{steps[order[-1]]} == {size}"):
            strides[-1] = ONE
        return order, tuple(strides)

    def items(self, sequence: Outside, stem: str = "item") -> list[Any]:
        if (
            not isinstance(sequence.value, tuple | list)
            or type(sequence.value).__iter__ not in _PLAIN_ITERATORS
        ):
            raise Unsupported(f"{describe(sequence)} is used as a sequence")
        if self._entry.decide(f"len({sequence.source}) > {MAX_ITEMS}"):
            raise Unsupported(f"a list or a tuple has more than {MAX_ITEMS} items")
        return [self.fetch(each, stem) for each in self._entry.unpack(sequence.source)]

    def mapping(self, table: Outside) -> dict[Any, Any]:
        if type(table.value) is not dict or not all(type(key) in (str, int) for key in table.value):
            raise Unsupported(f"{describe(table)} is used as a dictionary")
        self._entry.guard(
            f"list({table.source}) == {list(table.value)!r}" if table.value else f"not {table.source}"
        )
        return {key: self.entry_of(table, key) for key in table.value}

    def entry_of(self, table: Outside, key: str | int) -> Any:
        if not self._entry.decide(f"{key!r} in {table.source}"):
            self._b.raises("KeyError")
        return self.fetch(f"{table.source}[{key!r}]", str(key))

    def variable(self, function: Outside, name: str) -> Any:
        """One that the function does not bind itself."""
        entry, free = self._entry, function.value.__code__.co_freevars
        if name in free:
            text = f"{function.source}.__closure__[{free.index(name)}].cell_contents"
        elif name in function.value.__globals__:
            text = f"{entry.define(f'{function.source}.__globals__')}[{name!r}]"
        else:
            entry.guard(f"{name!r} not in {entry.define(f'{function.source}.__globals__')}")
            if not hasattr(builtins, name):
                self._b.raises(f"NameError: {name}")
            return getattr(builtins, name)
        if self._fixes_constants and name not in free and type(value := entry.value(text)) is int:
            own = entry.define(text)
            entry.guard(f"type({own}) is int and {own} == {value}")
            return value
        return self.fetch(text, name)

    def attribute(self, owner: Outside, name: str) -> tuple[Any, bool]:
        """Its value, and whether that is a property's function, which still has to be called."""
        value, text = owner.value, f"{owner.source}.{name}"
        plain = (
            object.__getattribute__,
            tuple.__getattribute__,
            type.__getattribute__,
            ModuleType.__getattribute__,
        )
        static = inspect.getattr_static(value, name, _MISSING)
        if static is _MISSING or type(value).__getattribute__ not in (
            *plain,
            SimpleNamespace.__getattribute__,
        ):
            raise Unsupported(f"`{name}` of {describe(owner)} is not a plain attribute")
        if type(static) is property and not isinstance(value, type):
            return self.fetch(f"type({owner.source}).{name}.fget", name), True
        is_plain = isinstance(static, _PLAIN_DESCRIPTORS) or type(static).__name__ == "_tuplegetter"
        if hasattr(type(static), "__get__") and not is_plain:
            raise Unsupported(f"`{name}` of {describe(owner)} is not compiled")
        return self.fetch(text, name), False


_MISSING = object()
_PLAIN_ITERATORS = (list.__iter__, tuple.__iter__)
_PLAIN_DESCRIPTORS = (FunctionType, MemberDescriptorType, staticmethod, classmethod, Compiled)
