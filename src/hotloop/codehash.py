"""Hashes of code, which tell a cache or a workflow rule that the code behind a result has changed."""

import ast
import hashlib
import json
import warnings
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def code_hash(*parts: str) -> str:
    """`parts` are subpackages of hotloop such as `tree`, or modules such as `workflow/kernels.py`."""
    return hashlib.sha256("".join(map(_part_hash, sorted(parts))).encode()).hexdigest()[:16]


def content_hash(file: Path) -> str:
    """Comments, docstrings and layout do not count in a Python file, nor does layout in a JSON file."""
    return _content_hash(file.read_bytes(), file.suffix)


@cache
def _part_hash(part: str) -> str:
    root = _PACKAGE / part
    files = [file for file in root.rglob("[!.]*") if file.suffix and "__pycache__" not in file.parts]
    files = sorted(files) if root.is_dir() else [root]
    return "".join(f"{file.relative_to(_PACKAGE).as_posix()} {content_hash(file)}\n" for file in files)


@cache
def _content_hash(data: bytes, suffix: str) -> str:
    try:
        if suffix == ".py":
            data = _syntax(data).encode()
        elif suffix == ".json":
            data = json.dumps(json.loads(data)).encode()
    except (SyntaxError, ValueError, RecursionError):
        pass  # Whoever loads the file reports that.
    return hashlib.sha256(data).hexdigest()[:16]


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
