"""Plain Python functions in a user's files, and their arguments."""

import ast
import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

from hotloop.programs.pyfile import MAX_SOURCE_BYTES, describe, import_file
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text

_OF_PYTHON = ("bool", "int64", "float64", "complex128")


@dataclass(frozen=True)
class FunctionCall:
    function: FunctionType
    args: tuple
    kwargs: dict[str, Any]
    origin: str


def _parts(spec: str | Path) -> tuple[Path, str] | None:
    named = re.fullmatch(r"(.+\.py):(\w+)", str(spec), re.IGNORECASE | re.DOTALL)
    return (Path(named[1]).expanduser(), named[2]) if named else None


def is_plain(spec: Any) -> bool:
    """Whether it is a function without DaCe's decorator, or names one. No file is run to find out."""
    if not isinstance(spec, str | Path):
        return isinstance(getattr(spec, "py_func", spec), FunctionType)
    if (parts := _parts(spec)) is None:
        return False
    path, name = parts
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):  # Importing it says what is wrong.
        for node in reversed(ast.parse(text := read_text(path, MAX_SOURCE_BYTES)).body):
            if isinstance(node, ast.FunctionDef) and node.name == name:
                decorators = [each for each in map(ast.unparse, node.decorator_list) if "jit" not in each]
                return not decorators or not re.search("dace|program", text, re.IGNORECASE)
            if isinstance(node, ast.Assign) and name in map(ast.unparse, node.targets):
                return bool(re.match(r"(\w+\.)?jit\(", ast.unparse(node.value)))
    return False


def find_function(path: Path, name: str) -> FunctionType:
    found = vars(import_file(path)).get(name)
    if not isinstance(found := getattr(found, "py_func", found), FunctionType):
        raise HotloopError(f"{path}: there is no plain function `{name}`. Name one that the file defines.")
    return found


def load_call(
    spec: Any, symbols: Mapping[str, Any] | None = None, inputs: str | Path | Mapping[str, Any] | None = None
) -> FunctionCall:
    """Without `inputs`, the file's `inputs()` gives the arguments. `symbols` set numbers by name."""
    if not isinstance(spec, str | Path):
        function, origin = getattr(spec, "py_func", spec), f"`{spec.__name__}`"
    elif parts := _parts(spec):
        function, origin = find_function(*parts), str(spec)
    else:
        raise HotloopError(f"{spec}: no function is named. Write it as FILE.py:FUNCTION.")
    args: tuple = ()
    if isinstance(inputs, str | Path):
        from hotloop.programs.npzfile import read_npz

        named = {name: _unwrapped(each) for name, each in read_npz(Path(inputs).expanduser()).items()}
    elif inputs is not None:
        named = dict(inputs)
    else:
        args, named = _made_by_file(function, origin)
    signature = inspect.signature(function)
    positional = dict(zip(signature.parameters, args, strict=False))
    args = (
        *((symbols or {}).get(name, value) for name, value in positional.items()),
        *args[len(positional) :],
    )
    later = {name: value for name, value in (symbols or {}).items() if name not in positional}
    try:
        bound = signature.bind(*args, **(named | later))
    except TypeError as error:
        given = ", ".join(named | later) or f"{len(args)} values"
        remedy = f"The function takes {', '.join(signature.parameters) or 'nothing'}"
        if isinstance(inputs, str | Path):
            origin, remedy = f"{origin} and {inputs}", f"{remedy}, as in `np.savez(path, NAME=...)`"
        raise HotloopError(f"{origin}: the inputs ({given}) do not fit: {error}. {remedy}.") from None
    return FunctionCall(function, bound.args, bound.kwargs, origin)


def _unwrapped(array: Any) -> Any:
    """`np.savez` has made an array of every number."""
    return array if array.ndim else array.item() if array.dtype.name in _OF_PYTHON else array[()]


def _made_by_file(function: FunctionType, origin: str) -> tuple[tuple, dict[str, Any]]:
    if not callable(make := function.__globals__.get("inputs")):
        if inspect.signature(function).parameters:
            raise HotloopError(
                f"{origin}: a plain Python function needs example arguments. Give --inputs FILE.npz, or "
                "define `inputs()` in its file to return them. A DaCe program needs @dace.program."
            )
        return (), {}
    try:
        made = make()
    except Exception as error:
        raise HotloopError(f"{origin}: `inputs()` raised {describe(error)}. Correct it.") from None
    return (
        ((), dict(made)) if isinstance(made, Mapping) else (made if isinstance(made, tuple) else (made,), {})
    )


def function_files(folder: Path) -> dict[str, Path]:
    """By name, if it is a plain suite: each NAME.py defines NAME. Files that begin with `_` are helpers."""
    if (folder / "bench_info").is_dir():
        return {}
    return {path.stem: path for path in sorted(folder.glob("[!._]*.py"))}
