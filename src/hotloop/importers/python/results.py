"""The Python that allocates a kernel's results before it runs, and builds the function's value afterwards."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hotloop.importers.python import arrays
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.mixed import rank_of
from hotloop.importers.python.scalars import source_of
from hotloop.importers.python.values import Outside, Scalar, Unsupported, View, describe, is_number
from hotloop.runtime.launch import library_name
from hotloop.tree.affine import mul, sub
from hotloop.tree.blocks import element_at, offset, position
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import ONE, ZERO, Expr, Load, Name, Op, names, subexpressions
from hotloop.tree.nodes import Array


class Results:
    def __init__(self, b: Builder, value: Any) -> None:
        self._b = b
        self.before: list[str] = []
        self.after: list[str] = []
        self.allocated: list[str] = []
        """The tree's names of the arrays that the launcher makes."""
        self._texts: dict[int, str] = {}
        self._sizes: dict[str, str] = {}
        self._uses = Counter(b.twins.owner(view.element.array) for view in set(_views(value)))
        self.after.append(f"return {self._text(value)}")

    def _text(self, value: Any) -> str:
        b = self._b
        if isinstance(value, Outside | View) and value.source:
            return value.source
        if is_number(value):
            return source_of(b, value) or self._number(value)
        if isinstance(value, View | list | dict) and id(value) not in self._texts:
            text = self._array(value) if isinstance(value, View) else self._container(value)
            self._texts[id(value)] = name = f"result{len(self._texts)}"
            self.after.append(f"{name} = {text}")
        if id(value) in self._texts:
            return self._texts[id(value)]
        if isinstance(value, tuple):
            return f"({''.join(f'{self._text(each)}, ' for each in value)})"
        if isinstance(value, slice):
            return f"slice{self._text((value.start, value.stop, value.step))}"
        if value is None or isinstance(value, str):
            return repr(value)
        if isinstance(value, np.dtype) and value.kind in "biufc":
            return f"dtypes[{value.str!r}]"
        if name_of := library_name(value):
            return f"library{name_of!r}"
        raise Unsupported(f"{describe(value)} is handed back to Python")

    def _container(self, value: list | dict) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(self._text, value))}]"
        return f"{{{', '.join(f'{self._text(key)}: {self._text(each)}' for key, each in value.items())}}}"

    def _cell(self, value: Expr, dtype: str) -> str:
        name = self._b.declare("out", Array(dtype, (ONE,)))
        self._b.assign(Load(name, (ZERO,)), value)
        return self._allocate(name)

    def _number(self, value: Scalar) -> str:
        cell = self._cell(value.expr, value.dtype)
        if value.type.maybe:
            return f"ranked({cell}[0], {self._cell(rank_of(value), 'int64')}.item())"
        return cell + (".item()" if value.type.weak else "[0]")

    def _size(self, size: Expr) -> str:
        size = self._b.sizes.normal(size)
        for name in sorted(names(size) - self._b.sizes.fixed.keys() - self._sizes.keys()):
            self._sizes[name] = f"{self._cell(Name(name), 'int64')}.item()"
        return self._b.sizes.text(size, self._sizes)

    def _tuple(self, sizes: Any) -> str:
        return f"({''.join(f'{self._size(each)}, ' for each in sizes)})"

    def _allocate(self, name: str) -> str:
        b, array = self._b, self._b.arrays[name]
        if name not in b.passed:
            if not all(b.sizes.is_fixed(b.sizes.normal(size)) for size in array.shape):
                error = Unsupported("the data decides the size of a result")
                error.span, error.line = b.made_at[name]
                raise error
            b.arrays[name], b.passed[name] = replace(array, role="argument"), f"r{len(self.allocated)}"
            self.allocated.append(name)
            self.before.append(
                f"{b.passed[name]} = empty({self._tuple(array.shape)}, dtypes[{np.dtype(array.dtype).str!r}])"
            )
        return b.passed[name]

    def _array(self, view: View) -> str:
        b = self._b
        b.twins.read(view.element.array)
        owner, array = b.twins.owner(view.element.array), b.arrays[view.element.array]
        if any(other in self._uses or other in b.passed for other in b.twins.partners[owner]):
            error = Unsupported("a result may share its memory with another array")
            error.span, error.line = b.made_at[owner]
            raise error
        if not b.arrays[owner].shape:
            cell = self._cell(arrays.at(b, view, [ZERO] * view.ndim), view.dtype)
            return f"{cell}.reshape({self._tuple(view.shape)})"
        is_callers = owner in b.passed and owner not in self.allocated
        bent = (
            p
            for part in view.element.index
            for p in subexpressions(part)
            if isinstance(p, Op) and p.op in ("min", "if")
        )
        if array.strides or any(name.startswith("_d") for part in bent for name in names(part)):
            raise Unsupported("a view of a strided array is handed back to Python")
        text, places = self._allocate(owner), position(view.ndim)
        fits = [
            b.sizes.normal(size) == b.sizes.normal(view.shape[places.index(part)])
            for size, part in zip(array.shape, view.element.index, strict=True)
            if part in places
        ]
        is_whole = not (is_callers or array.base or view.part) and len(fits) == len(
            array.shape
        ) == view.ndim == len(set(view.element.index))
        if is_whole and all(fits):
            axes = tuple(map(view.element.index.index, places))
            text += "" if view.element.index == places else f".transpose({axes})"
        elif is_whole and all(fits[1:]) and view.element.index == places and self._uses[owner] == 1:
            text = f"trimmed({text}, {self._tuple(view.shape)})"
        else:
            text = self._strided(view, array, text)
        return text if view.writable else f"frozen({text})"

    def _strided(self, view: View, array: Array, memory: str) -> str:
        def place(axis: int) -> Expr:
            index = element_at(view.element, [ONE if n == axis else ZERO for n in range(view.ndim)]).index
            return mul(offset(index, array), itemsize(array.dtype))

        steps = self._tuple(sub(place(axis), place(-1)) for axis in range(view.ndim))
        text = f"view_of({memory}, {self._tuple(view.shape)}, {self._size(place(-1))}, {steps})"
        return f"{text}.{view.part}" if view.part else text


def _views(value: Any) -> Iterator[View]:
    if isinstance(value, View):
        yield value
    for each in (
        value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()
    ):
        yield from _views(each)
