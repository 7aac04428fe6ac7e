"""Hashes of code, which tell a cache or a workflow rule that the code behind a result has changed."""

import ast
import contextlib
import hashlib
import json
import re
import warnings
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_KERNELS = _PACKAGE / "programs" / "kernels"
# Patterns, because parsing the package would add a second to every start.
_IMPORTED_FROM = re.compile(r"from (hotloop[\w.]*) import (\([^)]*\)|.*)")
_NAMED = re.compile(r"""(?:import (?=hotloop\b)|["'](?=hotloop(?:\.\w+)+["':]))([\w.]+)""")
_FOR_TYPES = re.compile(r"^if TYPE_CHECKING:\n(?:(?: .*)?\n)*", re.MULTILINE)
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def code_hash(*roots: str | Path) -> str:
    """Of `code_files(*roots)`. Pass `__name__` for a module's own code, or "hotloop" for all of it."""
    return hashlib.sha256(b"".join(map(_file_hash, sorted(code_files(*roots))))).hexdigest()[:16]


def code_files(*roots: str | Path) -> set[Path]:
    """The files of hotloop that modules, packages or scripts can reach, with the data files beside them.

    An import counts wherever it can run. So does a module's name in quotes, as for starting a worker.
    A package that is named by itself counts with all that it holds, since plugins are found that way.
    """
    waiting = [file for root in roots for file in ([root] if isinstance(root, Path) else _named(root))]
    if not waiting:
        raise ValueError(f"{roots} name no code of hotloop's")
    if roots == ("hotloop",):  # Following its imports would take a third of a second, and find no more.
        return set(waiting)
    found = set()
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _needed_by(file) if file.suffix == ".py" else ()
    return found


def content_hash(file: Path) -> str:
    """Comments, docstrings and layout do not count in a Python file, nor does layout in a JSON file."""
    data = file.read_bytes()
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):  # Whoever loads the file reports that.
        if file.suffix == ".py":
            data = _syntax(data).encode()
        elif file.suffix == ".json":
            data = json.dumps(json.loads(data)).encode()
    return hashlib.sha256(data).hexdigest()[:16]


@cache
def _needed_by(file: Path) -> list[Path]:
    text = _FOR_TYPES.sub("", file.read_text(encoding="utf-8"))
    needed = [each for found in _NAMED.findall(text) for each in _named(found)]
    for module, names in _IMPORTED_FROM.findall(text):
        needed += _module(_place(module))
        needed += [each for name in re.findall(r"\w+", names) for each in _named(f"{module}.{name}")]
    if file.is_relative_to(_PACKAGE):
        needed += _beside(file.parent)
    return needed


def _place(name: str) -> Path:
    return _PACKAGE.joinpath(*name.split(".")[1:])


@cache
def _named(name: str) -> list[Path]:
    if not (place := _place(name)).is_dir():
        return _module(place)
    return [file for file in place.rglob("[!.]*.*") if "__pycache__" not in file.parts and file.is_file()]


def _module(place: Path) -> list[Path]:
    return [file for file in (place / "__init__.py", place.with_suffix(".py")) if file.is_file()]


@cache
def _beside(folder: Path) -> list[Path]:
    """Its data files, and what importing from it runs. hotloop's own `__init__` only lists the API."""
    packages = [each for each in (folder, *folder.parents) if _PACKAGE in each.parents]
    data = [file for file in folder.glob("[!.]*.*") if file.suffix != ".py" and file.is_file()]
    return data + [file for package in packages for file in _module(package)]


@cache
def _file_hash(file: Path) -> bytes:
    data = content_hash(file).encode() if file.parent == _KERNELS else file.read_bytes()
    name = file.relative_to(_PACKAGE).as_posix() if file.is_relative_to(_PACKAGE) else file.name
    return hashlib.sha256(name.encode() + b"\0" + data).digest()


def _syntax(source: bytes) -> str:
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(source)
    _drop_docstrings(module)
    return ast.dump(module, annotate_fields=False)


def _drop_docstrings(node: ast.AST) -> None:
    if isinstance(node, _DOCUMENTED):
        node.body = [each for each in node.body if not _is_text(each)]
        for each in node.body:
            _drop_docstrings(each)


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
