"""Adapters that give a NumPy reference the same arguments as its DaCe program."""

import functools
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

from hotloop.programs.pyfile import import_file

_resolve = functools.cache(pkgutil.resolve_name)
_import = functools.cache(lambda file: import_file(Path(file)))


def run_as_numpy(function: str, symbols: Mapping[str, int], *arguments: Any) -> Any:
    """Runs the body of the `@dace.program` `module:name` as plain NumPy, with numbers for its symbols."""
    body = _resolve(function).f
    return FunctionType(body.__code__, body.__globals__ | dict(symbols))(*arguments)


def run_reshaped(file: str, function: str, shapes: Mapping[int, tuple[int, ...]], *arguments: Any) -> Any:
    """Calls a function of a file with the arguments at some positions viewed in other shapes."""
    views = (value.reshape(shapes[at]) if at in shapes else value for at, value in enumerate(arguments))
    return getattr(_import(file), function)(*views)
