"""Running the body of a `@dace.program` as the plain NumPy that it is."""

import functools
import pkgutil
from collections.abc import Mapping
from types import FunctionType
from typing import Any

_resolve = functools.cache(pkgutil.resolve_name)


def run_as_numpy(function: str, symbols: Mapping[str, int], *arguments: Any) -> Any:
    """Calls `module:name` with numbers in the place of its module's symbols."""
    body = _resolve(function).f
    return FunctionType(body.__code__, body.__globals__ | dict(symbols))(*arguments)
