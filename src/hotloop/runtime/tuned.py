"""A tuned program as a function that checks its arguments in every call."""

import ctypes
import json
import threading
import weakref
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property, lru_cache
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.codegen.sdfg.overlap import written_arguments
from hotloop.importers.sdfg.state import outlives_call
from hotloop.measure.binary import entry_points
from hotloop.measure.build import build
from hotloop.measure.layout import Layout, is_result, layouts_of, result_names
from hotloop.measure.source import generate_source
from hotloop.programs.sdfgfile import parse_sdfg
from hotloop.programs.signature import Signature
from hotloop.runtime.binding import Binding, OtherConstantError
from hotloop.runtime.interface import FORMAT, KEY, Interface, Parameter
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text
from hotloop.support.results import Failure
from hotloop.tree.unsafe import holds_sizes


def load(path: Path) -> "Tuned":
    file = path / "tuned.sdfg" if path.is_dir() else path
    return Tuned(read_text(file), str(file))


class Tuned:
    """Takes the original's arguments, and symbols by keyword where the arrays do not give them."""

    def __init__(
        self,
        text: str,
        origin: str,
        captured: Mapping[str, Any] | None = None,
        interface: Interface | None = None,
    ) -> None:
        """`captured` gives the present value of each global array, in place of the stored one."""
        sdfg = parse_sdfg(text, origin)
        self.__name__, self._signature = sdfg.name, Signature(sdfg, sdfg.name)
        stored, self._origin = interface or _interface(text, origin), origin
        self._tests_overlap = stored is not None
        names = sdfg.arg_names or self._signature.arguments
        self._interface = stored or Interface(FORMAT.version, [Parameter(name) for name in names], {}, {}, [])
        self._captured = captured or {}
        self._written = written_arguments(sdfg)

        (binary,) = build([generate_source(sdfg)], alone=True, timeout=600)
        if isinstance(binary, Failure):
            raise HotloopError(f"{origin}: does not build here ({binary.reason}). Run `hotloop doctor`.")
        self._arguments = binary.arguments
        self._signature.keep_symbols({each.name for each in binary.arguments})
        self._bind = Binding(self._signature, self._interface, self._captured)
        self.__signature__ = self._bind.python
        self._open, self._call, self._close = entry_points(binary.path, binary.key)
        self._state: ctypes.c_void_p | None = None
        self._opening = threading.Lock()
        # Persistent arrays serve one call at a time, and keep the sizes of the first.
        self._turn = threading.Lock() if outlives_call(sdfg) else nullcontext()
        self._lasting = _lasting_symbols(sdfg)
        self._first_sizes: dict[str, Any] | None = None
        self._sized = lru_cache(256)(self._sized_uncached)

    def __repr__(self) -> str:
        return f"<tuned {self.__name__}{self.__signature__}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            given = self._bind(args, kwargs)
        except OtherConstantError:
            if self._interface.general is None:
                raise
            return self._general(*args, **kwargs)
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
        self._run(scalars | symbols | placed | results, symbols)
        for name in self._written:
            if placed[name] is not arrays[name]:
                arrays[name][...] = placed[name]
        return results["__return"] if "__return" in results else tuple(results.values()) or None

    def _error(self, cause: str) -> HotloopError:
        return HotloopError(f"{self.__name__}: {cause}.")

    @cached_property
    def _general(self) -> "Tuned":
        text, interface = self._interface.general_sdfg or "", self._interface.general
        return Tuned(text, self._origin, self._captured, interface)

    def _array(self, name: str, value: Any) -> np.ndarray:
        dtype, is_written = self._signature.data[name].dtype.as_numpy_dtype(), name in self._written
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
        return array if array.ndim else array.reshape((1,) * len(self._signature.data[name].shape))

    def _sized_uncached(
        self,
        shapes: tuple[tuple[str, tuple[int, ...], tuple[int, ...]], ...],
        integers: tuple[tuple[str, int], ...],
    ) -> tuple[dict[str, int], dict[str, Layout], dict[tuple[str, str], int]]:
        """The symbols, the layouts, and the bounds of index arrays."""
        signature = self._signature
        stand_ins = {name: np.broadcast_to(0, shape) for name, shape, _ in shapes}
        steps = {
            str(symbol): stride // signature.data[name].dtype.bytes
            for name, _, strides in shapes
            for symbol, stride in zip(signature.data[name].strides, strides, strict=False)
            if str(symbol) in signature.stride_symbols and stride > 0
        }
        symbols = signature.solve(steps | stand_ins | dict(integers), remedy="Pass {}")
        values = dict(integers) | symbols
        if negative := [name for name, value in symbols.items() if value < 0 and name not in dict(integers)]:
            raise self._error(f"the arrays are too small, as {negative[0]} would be {symbols[negative[0]]}")
        layouts = layouts_of([each for each in self._arguments if each.shape is not None], values)
        for name, shape, _ in shapes:
            if shape != layouts[name].shape:
                raise signature.wrong_shape(name, shape, layouts[name].shape, symbols)
        for name, layout in layouts.items():
            if 0 in layout.shape and not is_result(name):
                raise self._error(f"`{name}` is empty. Pass arrays with at least one element")
            sizes = (np.iinfo(signature.symbols[str(s)]).max for s in signature.data[name].free_symbols)
            if layout.elements > min(sizes, default=layout.elements):
                raise self._error(f"`{name}` is too large for its symbols' type. Declare them as dace.int64")
        for name, unsafe in self._interface.unsafe_sizes.items():
            if holds_sizes(unsafe, values):
                at = ", ".join(f"{key}={value}" for key, value in values.items())
                raise self._error(
                    f"an access to `{name}` is out of bounds at {at}. Pass sizes that fit together"
                )
        limits = {
            (each.indices, each.array): signature.size(each.size, values) for each in self._interface.gathers
        }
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

    def _run(self, values: Mapping[str, Any], symbols: Mapping[str, int]) -> None:
        held = [
            values[each.name] if each.shape is not None else np.array(values[each.name], each.dtype)
            for each in self._arguments
        ]
        pointers = (ctypes.c_void_p * len(held))(*(each.ctypes.data for each in held))
        sizes = {name: symbols[name] for name in self._lasting if name in symbols}
        if self._state is None:
            with self._opening:
                if self._state is None:
                    if not (state := ctypes.c_void_p(self._open(pointers))):
                        raise self._error("its initialiser failed")
                    weakref.finalize(self, self._close, state).atexit = False
                    self._first_sizes, self._state = sizes, state
        if sizes != self._first_sizes:
            raise self._error(
                f"its persistent arrays were made for {self._first_sizes}. Load it again for other sizes"
            )
        with self._turn:
            self._call(self._state, pointers)


def _interface(text: str, origin: str) -> Interface | None:
    if (stored := json.loads(text).get(KEY)) is None:
        return None
    return FORMAT.convert(stored, Interface, origin)


def _lasting_symbols(sdfg: Any) -> list[str]:
    from dace import AllocationLifetime

    kept = (
        array for _, _, array in sdfg.arrays_recursive() if array.lifetime == AllocationLifetime.Persistent
    )
    return sorted({str(symbol) for array in kept for symbol in array.free_symbols})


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
