"""A tuned SDFG that DaCe builds, behind the same runtime as a kernel of our own."""

import ctypes
import json
import threading
import weakref
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from dace import SDFG, AllocationLifetime

from hotloop.importers.sdfg.state import outlives_call
from hotloop.measure.binary import Binary, entry_points
from hotloop.measure.build import build
from hotloop.measure.source import generate_source
from hotloop.programs.sdfgfile import parse_sdfg
from hotloop.programs.signature import Signature
from hotloop.runtime.interface import FORMAT, KEY, Interface, Parameter
from hotloop.runtime.library import open_library
from hotloop.runtime.tuned import Tuned
from hotloop.search.describe import contract_of
from hotloop.support.errors import HotloopError
from hotloop.support.results import Failure


def dace_function(
    text: str, origin: str, captured: Mapping[str, Any] | None, stored: Interface | None = None
) -> Tuned:
    sdfg = parse_sdfg(text, origin)
    if stored is None and (document := json.loads(text).get(KEY)) is not None:
        stored = FORMAT.convert(document, Interface, origin)
    names = sdfg.arg_names or Signature(sdfg, sdfg.name).arguments
    interface = stored or Interface(FORMAT.version, [Parameter(name) for name in names], {}, {}, [])
    (binary,) = build([generate_source(sdfg)], alone=True, timeout=600)
    if isinstance(binary, Failure):
        raise HotloopError(f"{origin}: does not build here ({binary.reason}). Run `hotloop doctor`.")
    again = partial(dace_function, interface.general_sdfg or "", origin, captured, interface.general)
    general = again if interface.general else None
    contract, code = contract_of(sdfg, binary.arguments, interface), _DaceCode(sdfg, binary)
    return Tuned(contract, interface, code, general, captured, tests_overlap=stored is not None)


class _DaceCode:
    address: int | None = None

    def __init__(self, sdfg: SDFG, binary: Binary) -> None:
        open_library(binary.path)
        self._open, self._call, self._close = entry_points(binary.path, binary.key)
        self._state: ctypes.c_void_p | None = None
        self._opening = threading.Lock()
        # Persistent arrays serve one call at a time, and keep the sizes of the first.
        self._turn = threading.Lock() if outlives_call(sdfg) else nullcontext()
        kept = (
            each for _, _, each in sdfg.arrays_recursive() if each.lifetime == AllocationLifetime.Persistent
        )
        self._lasting = sorted({str(symbol) for array in kept for symbol in array.free_symbols})
        self._first_sizes: dict[str, Any] | None = None

    def __call__(self, pointers: Any, symbols: Mapping[str, int]) -> str | None:
        sizes = {name: symbols[name] for name in self._lasting if name in symbols}
        if self._state is None:
            with self._opening:
                if self._state is None:
                    if not (state := ctypes.c_void_p(self._open(pointers))):
                        return "its initialiser failed"
                    weakref.finalize(self, self._close, state).atexit = False
                    self._first_sizes, self._state = sizes, state
        if sizes != self._first_sizes:
            return f"its persistent arrays were made for {self._first_sizes}. Load it again for other sizes"
        with self._turn:
            self._call(self._state, pointers)
        return None
