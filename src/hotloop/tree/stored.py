"""A tree as a JSON document. Each node is an object whose key `is` names its class."""

import base64
import io
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from hotloop.support.files import read_text
from hotloop.support.formats import Format
from hotloop.tree.expr import Expr
from hotloop.tree.nodes import Array, Line, Node, Operand, Tree
from hotloop.tree.routines import Routine
from hotloop.tree.verify import verify

FORMAT = Format("a loop tree", "Save the tree again.")
_CLASSES = {kind.__name__: kind for kind in (Tree, Array, Operand, Line, *get_args(Expr | Node | Routine))}


def save(tree: Tree, path: str | Path) -> None:
    FORMAT.write(Path(path), to_document(tree))


def load(path: str | Path) -> Tree:
    """Raises HotloopError unless the file holds a tree that the verifier accepts."""
    return from_document(FORMAT.parse(read_text(Path(path)), path), path)


def to_document(tree: Tree) -> dict[str, Any]:
    return FORMAT.stamp({"tree": _data(tree)})


def from_document(document: Any, path: str | Path) -> Tree:
    document = FORMAT.current(document, path)
    try:
        verify(tree := _value(document["tree"]))
    except Exception as error:  # A field of the wrong kind can fail anywhere in the verifier.
        raise FORMAT.damaged(path, repr(error)) from None
    return tree


def _data(value: Any) -> Any:
    if is_dataclass(value):
        held = ((each, getattr(value, each.name)) for each in fields(value) if each.init)
        return {"is": type(value).__name__} | {
            each.name: _data(part)
            for each, part in held
            if each.default is MISSING or part is not each.default
        }
    match value:
        case Line():
            return {"is": "Line", **value._asdict()}
        case tuple():
            return list(map(_data, value))
        case Mapping():
            return {"is": "mapping", "items": [[name, _data(part)] for name, part in value.items()]}
        case np.ndarray():
            np.save(file := io.BytesIO(), value, allow_pickle=False)
            return {"is": "npy", "base64": base64.b64encode(file.getvalue()).decode()}
        case float() | complex():  # JSON has no infinity, and other programs may drop the sign of a zero.
            return {"is": "complex" if isinstance(value, complex) else "float", "text": str(value)}
    return value


def _value(data: Any) -> Any:
    match data:
        case list():
            return tuple(map(_value, data))
        case {"is": "mapping", "items": items}:
            return {name: _value(part) for name, part in items}
        case {"is": "npy", "base64": text}:
            return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)
        case {"is": "float" | "complex" as kind, "text": text}:
            return float(text) if kind == "float" else complex(text)
        case dict():
            return _CLASSES[data["is"]](**{name: _value(part) for name, part in data.items() if name != "is"})
    return data
