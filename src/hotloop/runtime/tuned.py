"""A tuned program as a function that checks its arguments in every call."""

import ctypes
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from itertools import combinations
from operator import itemgetter
from typing import Any

import numpy as np
from numpy import ndarray, zeros

from hotloop.runtime.binding import Binding, OtherConstantError
from hotloop.runtime.interface import Contract, Interface
from hotloop.runtime.kernel import Code
from hotloop.runtime.layout import Layout, is_result, layouts_of, result_names
from hotloop.runtime.shortcut import ARRAY, CONSTANT, RESULT, Shortcut, number_slot
from hotloop.runtime.sizes import evaluate, symbols_in
from hotloop.runtime.sizing import Sizing
from hotloop.support.errors import HotloopError

_REMEMBERED = 256
"""So many kinds of call skip their checks when they come again."""


class Tuned:
    """Takes the original's arguments, and symbols by keyword where the arrays do not give them."""

    def __init__(
        self,
        contract: Contract,
        interface: Interface,
        code: Code,
        general: Callable[[], "Tuned"] | None = None,
        captured: Mapping[str, Callable[[], Any]] | None = None,
        *,
        tests_overlap: bool = True,
    ) -> None:
        """`general` makes what runs where a default is overridden.

        `captured` gives the present value of each global array, in place of the stored one.
        """
        self.__name__, self._contract, self._interface, self._code = contract.name, contract, interface, code
        self._signature = Sizing(contract.name, contract.arguments, contract.symbols)
        self._general, self._tests_overlap = general and cache(general), tests_overlap
        self._written = set(contract.written)
        self._returns_one = "__return" in self._signature.declared
        self._bind = Binding(self._signature, interface, captured or {})
        self.__signature__ = self._bind.python
        self._sized = lru_cache(_REMEMBERED)(self._sized_uncached)
        self._sizes = set(contract.symbols).union(
            *(each.symbols for each in contract.arguments), *map(symbols_in, contract.unsafe.values())
        )
        self._shortcuts: dict[tuple, tuple[Callable[[tuple], Any], dict[Any, Shortcut]]] = {}
        self._has_shortcuts = not (captured or interface.gathers or interface.divisors)

    def __repr__(self) -> str:
        return f"<tuned {self.__name__}{self.__signature__}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values()) if kwargs else args
        kinds = (
            *kwargs,
            *[(v.shape, v.strides, v.dtype, v.flags.num) if type(v) is ndarray else type(v) for v in values],
        )
        if (known := self._shortcuts.get(kinds)) and (shortcut := known[1].get(known[0](values))):
            results = [zeros(shape, dtype) for shape, dtype in shortcut.results]
            if (message := shortcut.call(values, results)) is None:
                return (results[0] if self._returns_one else tuple(results)) if results else None
            if message:
                raise self._error(message.decode())
        return self._checked_call(args, kwargs, kinds)

    def _checked_call(self, args: tuple, kwargs: dict[str, Any], kinds: tuple) -> Any:
        try:
            given = self._bind(args, kwargs)
        except OtherConstantError:
            if self._general is None:
                raise
            return self._general()(*args, **kwargs)
        arrays = {
            name: self._array(name, given.pop(name))
            for name in self._signature.arguments
            if not self._signature.is_scalar(name)
        }
        scalars = {name: self._signature.number(name, value) for name, value in given.items()}
        shapes = tuple((name, array.shape, array.strides) for name, array in arrays.items())
        integers = tuple((name, value.item()) for name, value in scalars.items() if value.dtype.kind in "iu")
        symbols, layouts, limits = self._sized(shapes, integers)
        for (indices, array), limit in limits.items():
            if not 0 <= (low := arrays[indices].min()) <= (high := arrays[indices].max()) < limit:
                raise self._error(
                    f"`{indices}` holds {low if low < 0 else high}, "
                    f"and must index an axis of `{array}` from 0 to {limit - 1}"
                )
        for name in self._interface.divisors:
            if not (arrays | scalars)[name].all():
                raise self._error(f"`{name}` holds 0, and integers are divided by it")
        placed = {name: _in_layout(array, layouts[name]) for name, array in arrays.items()}
        self._check_overlap(arrays, placed)
        results = {name: layouts[name].allocate(np.zeros) for name in result_names(layouts)}
        values: dict[str, Any] = scalars | symbols | placed | results
        held = [
            values[each.name] if each.shape is not None else np.array(values[each.name], each.dtype)
            for each in self._contract.passed
        ]
        if cause := self._code((ctypes.c_void_p * len(held))(*(each.ctypes.data for each in held)), symbols):
            raise self._error(cause)
        if self._has_shortcuts and all(placed[name] is arrays[name] for name in arrays):
            self._remember(
                kinds, self._bind.places(len(args), kwargs), (*args, *kwargs.values()), held, results
            )
        for name in self._written:
            if placed[name] is not arrays[name]:
                arrays[name][...] = placed[name]
        return results["__return"] if "__return" in results else tuple(results.values()) or None

    def _error(self, cause: str) -> HotloopError:
        return HotloopError(f"{self.__name__}: {cause}.")

    def _remember(
        self, kinds: tuple, names: list[str], values: tuple, held: list[ndarray], results: dict[str, ndarray]
    ) -> None:
        """Numbers that no check depends on may change in a shortcut. All others select it."""
        if self._code.address is None or not all(each.flags.c_contiguous for each in results.values()):
            return
        free = {name: place for place, name in enumerate(names)}
        slots, constants = [], []
        slot: tuple[int, ...] | None
        for each, value in zip(self._contract.passed, held, strict=True):
            place, slot = free.get(each.name), None
            if each.name in results:
                slot = RESULT, list(results).index(each.name), 0, 0
            elif place is not None and each.shape is not None:
                if values[place] is not value:
                    return
                slot = ARRAY, place, 0, 0
            elif place is not None and each.name not in self._sizes:
                slot = number_slot(values[place], value.dtype, place)
            if slot:
                free.pop(each.name, None)
            else:
                constants.append(value)
            slots.append(slot or (CONSTANT, value.ctypes.data, 0, 0))
        if not all(_identifies(values[place]) for place in free.values()):
            return
        if len(self._shortcuts) >= _REMEMBERED:
            self._shortcuts.clear()
        # `len` stands for "no value matters".
        select, known = self._shortcuts.setdefault(kinds, (itemgetter(*free.values()) if free else len, {}))
        if len(known) >= _REMEMBERED:
            known.clear()
        shapes = [(each.shape, each.dtype) for each in results.values()]
        known[select(values)] = Shortcut(self._code.address, slots, shapes, constants)

    def _array(self, name: str, value: Any) -> np.ndarray:
        dtype, is_written = np.dtype(self._signature.declared[name].dtype), name in self._written
        if isinstance(value, np.ma.MaskedArray):
            raise self._error(
                f"`{name}` is a masked array, whose mask would be lost. Pass `{name}.filled(...)`"
            )
        if is_written and not (isinstance(value, np.ndarray) and value.flags.writeable):
            raise self._error(f"it writes to `{name}`. Pass a NumPy array that is not read-only")
        array = self._signature.numeric(name, value)
        if array.dtype.newbyteorder("=") != dtype:
            converts = not is_written and np.can_cast(array.dtype, dtype, "same_kind")
            remedy = f"Pass `{name}.astype(np.{dtype.name})`" if converts else "Tune again for that type"
            raise self._error(f"`{name}` is {array.dtype.name}, but the program takes {dtype.name}. {remedy}")
        return array if array.ndim else array.reshape((1,) * len(self._signature.declared[name].shape or ()))

    def _sized_uncached(
        self,
        shapes: tuple[tuple[str, tuple[int, ...], tuple[int, ...]], ...],
        integers: tuple[tuple[str, int], ...],
    ) -> tuple[dict[str, int], dict[str, Layout], dict[tuple[str, str], int]]:
        """The symbols, the layouts, and the bounds of index arrays."""
        signature = self._signature
        stand_ins = {name: np.broadcast_to(0, shape) for name, shape, _ in shapes}
        steps = {
            symbol: stride // np.dtype(signature.declared[name].dtype).itemsize
            for name, _, strides in shapes
            for symbol, stride in zip(signature.declared[name].strides, strides, strict=False)
            if symbol in signature.stride_symbols and stride > 0
        }
        symbols = signature.solve(steps | stand_ins | dict(integers), remedy="Pass {}")
        values = dict(integers) | symbols
        if negative := [name for name, value in symbols.items() if value < 0 and name not in dict(integers)]:
            raise self._error(f"the arrays are too small, as {negative[0]} would be {symbols[negative[0]]}")
        layouts = layouts_of([each for each in self._contract.arguments if each.shape is not None], values)
        for name, shape, _ in shapes:
            if shape != layouts[name].shape:
                raise signature.wrong_shape(name, shape, layouts[name].shape, symbols)
        for name, layout in layouts.items():
            if 0 in layout.shape and not is_result(name):
                raise self._error(f"`{name}` is empty. Pass arrays with at least one element")
            sizes = (
                np.iinfo(signature.symbols[s]).max for s in signature.declared[name].symbols & {*symbols}
            )
            if layout.elements > min(sizes, default=layout.elements):
                raise self._error(f"`{name}` is too large for its symbols' type. Declare them as dace.int64")
        for name, unsafe in self._contract.unsafe.items():
            if evaluate(unsafe, values):
                at = ", ".join(f"{key}={value}" for key, value in values.items())
                raise self._error(
                    f"an access to `{name}` is out of bounds at {at}. Pass sizes that fit together"
                )
        limits = {(each.indices, each.array): evaluate(each.size, values) for each in self._interface.gathers}
        return symbols, layouts, limits

    def _check_overlap(self, arrays: Mapping[str, np.ndarray], placed: Mapping[str, np.ndarray]) -> None:
        """The program tests for overlap itself, but cannot see it through a copy."""
        for name in self._written:
            if placed[name] is not arrays[name] and any(
                s == 0 and n > 1 for s, n in zip(arrays[name].strides, arrays[name].shape, strict=True)
            ):
                raise self._error(f"elements of `{name}` share their memory. Pass a copy")
        for a, b in combinations(arrays, 2):
            unseen = not self._tests_overlap or placed[a] is not arrays[a] or placed[b] is not arrays[b]
            if unseen and self._written & {a, b} and np.shares_memory(arrays[a], arrays[b]):
                raise self._error(f"`{a}` and `{b}` overlap, which is not supported here. Pass a copy of one")


def _identifies(value: Any) -> bool:
    """Whether every equal value of its type means the same. The two zeros of a float are equal."""
    if isinstance(value, float | np.floating):
        return bool(value != 0 and value == value)
    return value is None or isinstance(value, int | str | np.integer | np.bool_)


def _in_layout(array: np.ndarray, layout: Layout) -> np.ndarray:
    """The array itself if the generated code can take it, else a copy."""
    steps = zip(array.shape, array.strides, layout.strides, strict=True)
    if (
        array.flags.aligned
        and array.dtype.isnative
        and all(n == 1 or a == b * array.itemsize for n, a, b in steps)
    ):
        return array
    copy = layout.allocate()
    copy[...] = array
    return copy
