"""What the generated Python around a kernel can use, and how it recognises the objects that it relies on."""

import cmath
import functools
import hashlib
import importlib
import math
import os
import sys
import uuid
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_FOREIGN = frozenset(("numpy", "scipy", "pandas", "torch", "hotloop"))
_STANDARD = os.path.dirname(os.__file__), "<frozen "
MISS = object()
"""A launcher's answer to a call that fails one of its guards."""
LIBRARIES = (
    "builtins", "math", "cmath", "operator", "itertools", "numpy", "numpy.linalg", "numpy.lib.stride_tricks",
    "scipy.special",
)  # fmt: skip
"""The modules whose contents are known by their names."""
_PROCESS = uuid.uuid4().hex


class Compiled:
    """A function under `hotloop.jit`. Another one that calls it takes in its source."""

    py_func: Any


@functools.cache
def _library_names(modules: tuple[str, ...]) -> dict[int, tuple[str, str]]:
    return {
        id(value): (module, name)
        for module in reversed(modules)
        for name, value in list(vars(sys.modules[module]).items())
        if not name.startswith("_") and (callable(value) or name in ("mgrid", "ogrid", "s_", "r_", "c_"))
    }


def library_name(value: Any) -> tuple[str, str] | None:
    found = _library_names(tuple(name for name in LIBRARIES if name in sys.modules)).get(id(value))
    return found if found and library(*found) is value else None


def library(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def is_users(function: Any) -> bool:
    """Whether it is worth looking into. The large libraries' own Python ends in compiled code."""
    if type(function) is not FunctionType:
        return False
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    # A file of the user's may have the name of a standard module, such as wave.py.
    is_standard = package in sys.stdlib_module_names and function.__code__.co_filename.startswith(_STANDARD)
    return not is_standard and package not in _FOREIGN


def is_library_object(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in LIBRARIES
    return isinstance(value, np.dtype) or library_name(value) is not None


def fingerprint(value: Any) -> str:
    """The same in every process for the same code, wherever it stands in its file."""
    if isinstance(value, CodeType):
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags & 0x2AF
        names = value.co_name, value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        parts = (
            value.co_code,
            value.co_exceptiontable,
            counts,
            names,
            [_constant(each) for each in value.co_consts],
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
    if isinstance(value, ModuleType | np.dtype):
        return f"module {value.__name__}" if isinstance(value, ModuleType) else repr(value)
    if isinstance(value, type) and not library_name(value):
        return " ".join(f"{each.__module__}.{each.__qualname__}" for each in value.__mro__)
    return ".".join(library_name(value) or (_PROCESS, str(id(value))))


def _constant(value: Any) -> str:
    if isinstance(value, CodeType):
        return fingerprint(value)
    return repr(sorted(map(repr, value))) if isinstance(value, frozenset) else repr(value)


def _trimmed(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Gives back the room that a result of unknown length did not need."""
    array.resize(shape, refcheck=False)
    return array


def _view_of(array: np.ndarray, shape: tuple[int, ...], offset: int, strides: tuple[int, ...]) -> np.ndarray:
    return np.ndarray(shape, array.dtype, array.ravel("K"), offset if all(shape) else 0, strides)


def _frozen(array: np.ndarray) -> np.ndarray:
    (view := array.view()).flags.writeable = False
    return view


class _Dtypes(dict):
    def __missing__(self, text: str) -> np.dtype:
        return self.setdefault(text, np.dtype(text))


def _ranked(value: Any, rank: int) -> Any:
    """In the type that it has on the path that the call took."""
    return value if rank > 3 else complex(value) if rank == 3 else (bool, int, float)[rank](value.real)


NAMESPACE = {
    "MISS": MISS, "np": np, "math": math, "cmath": cmath, "ndarray": np.ndarray, "empty": np.empty,
    "dtypes": _Dtypes(), "library": library, "trimmed": _trimmed, "view_of": _view_of, "frozen": _frozen,
    "ranked": _ranked,
}  # fmt: skip
