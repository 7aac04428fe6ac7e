"""Hashes of code, which tell a cache or a workflow rule that the code behind a result has changed."""

import ast
import contextlib
import hashlib
import json
import warnings
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_KERNELS = _PACKAGE / "programs" / "kernels"
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def code_hash(*parts: str) -> str:
    """`parts` are subpackages of hotloop such as `tree`, or modules such as `workflow/kernels.py`."""
    return hashlib.sha256("".join(map(_part_hash, sorted(parts))).encode()).hexdigest()[:16]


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
def _part_hash(part: str) -> str:
    root, digest = _PACKAGE / part, hashlib.sha256()
    files = [file for file in root.rglob("[!.]*") if file.suffix and "__pycache__" not in file.parts]
    for file in sorted(files) if root.is_dir() else [root]:
        # Parsing the whole package would add a second to every start.
        data = content_hash(file).encode() if file.parent == _KERNELS else file.read_bytes()
        digest.update(file.relative_to(_PACKAGE).as_posix().encode() + b"\0" + data)
    return digest.hexdigest()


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
