"""`memref.global`: constant tables and weights, and global variables."""

import functools
import math
import re
from typing import Any

import numpy as np
from iree.compiler import ir

from hotloop.importers.mlir.memory import allocate, fill, whole_view
from hotloop.importers.mlir.translator import Handler, Translator
from hotloop.importers.mlir.values import UnconvertibleError, View, constant, dtype_of
from hotloop.tree.dependences import starts_fresh
from hotloop.tree.expr import Expr, op
from hotloop.tree.nodes import Array, Body, Tree
from hotloop.tree.promotion import Promotion
from hotloop.tree.walk import written

MAX_CONSTANT_ELEMENTS = 2**22
"""DaCe spells a constant out in the C++ source."""
_RESOURCE = re.compile(r'("[^"\n]*+"|[\w.$-]++)\s*:\s*"0x(\w*+)"')


def _get_global(t: Translator, source: Any) -> View:
    name = source.attributes["name"].value
    if name not in t.globals:
        outer = t.body, t.private
        t.body, t.private = t.prologue, None
        t.globals[name] = _define(t, ir.SymbolTable(t.module)[name].operation)
        t.body, t.private = outer
    return t.globals[name]


def refuse_state(t: Translator, body: Body) -> None:
    """Each call starts a global from its initial value, so nothing may read what a call leaves in it."""
    if not t.globals:
        return
    body = Promotion(t).body(body)
    tree = Tree("", t.arrays, t.symbols, body)
    for name, view in t.globals.items():
        if view.whole in written(body):
            definition = ir.SymbolTable(t.module)[name].operation
            is_private = (
                "sym_visibility" in definition.attributes
                and definition.attributes["sym_visibility"].value == "private"
            )
            if not (is_private and starts_fresh(tree, (), body, view.whole)):
                cause = f"@{name} keeps its value from one call to the next, so make it an argument"
                raise t.document.unsupported(definition, cause)


def _define(t: Translator, definition: Any) -> View:
    kind = definition.attributes["type"].value
    dtype, shape = dtype_of(kind), [constant(size) for size in kind.shape]
    if "initial_value" not in definition.attributes:
        raise UnconvertibleError("the global is defined in another module")
    initial = definition.attributes["initial_value"]
    if isinstance(initial, ir.UnitAttr) or getattr(initial, "is_splat", False):
        return _uniform(t, kind, 0 if isinstance(initial, ir.UnitAttr) else initial.get_splat_value().value)
    if math.prod(kind.shape) > MAX_CONSTANT_ELEMENTS:
        raise UnconvertibleError(f"a global with over {MAX_CONSTANT_ELEMENTS:,} elements must be an argument")
    data = elements(t.document.text, initial, dtype, math.prod(kind.shape)).reshape(kind.shape)
    if data.size <= 1:
        return _uniform(t, kind, data.item() if data.size else 0)
    if not np.isfinite(data).all():
        return _with_special_values(t, data)
    # DaCe would spell a table of bools as Python does.
    table = _table(t, data.astype("int8") if dtype == "bool" else data)
    if "constant" in definition.attributes and dtype != "bool":
        return table
    variable = allocate(t, dtype, shape)
    fill(t, variable, table.locate)
    return variable


def _table(t: Translator, data: np.ndarray) -> View:
    shape = [constant(size) for size in data.shape]
    array = Array(data.dtype.name, tuple(size.expr for size in shape), "constant", value=data)
    return whole_view(t, t.declare("table", array), shape)


def _uniform(t: Translator, kind: Any, value: float) -> View:
    view = allocate(t, dtype_of(kind), [constant(size) for size in kind.shape])
    fill(t, view, lambda _: constant(value, view.dtype).expr)
    return view


def _with_special_values(t: Translator, data: np.ndarray) -> View:
    """DaCe cannot spell infinity or NaN in a table, so they are computed: 1/0, -1/0 and 0/0."""
    finite = np.isfinite(data)
    above = _table(t, np.nan_to_num(data, nan=0, posinf=1, neginf=-1))
    below = _table(t, finite.astype(data.dtype))
    view = allocate(t, above.dtype, above.shape)

    def quotient(index: Any) -> Expr:
        return op("/", above.locate(index), below.locate(index))

    fill(t, view, quotient)
    return view


def elements(text: str, initial: Any, dtype: str, count: int) -> np.ndarray:
    if isinstance(initial, ir.DenseElementsAttr):
        return np.array(initial, dtype)
    # The bindings cannot read a resource, so it is taken from the text. It starts with 4 bytes of alignment.
    key = re.match(r"dense_resource<(.*?)> :", str(initial))
    blob = _resources(text).get(key[1].strip('"')) if key else None
    if not blob or len(blob[2]) != 8 + 2 * count * np.dtype(dtype).itemsize:
        raise UnconvertibleError("the file does not hold the global's data")
    return np.frombuffer(bytes.fromhex(blob[2][8:]), dtype).copy()


@functools.lru_cache(maxsize=1)
def _resources(text: str) -> dict[str, re.Match[str]]:
    start = text.find("{-#")
    return {found[1].strip('"'): found for found in _RESOURCE.finditer(text, start)} if start >= 0 else {}


HANDLERS: dict[str, Handler] = {"memref.get_global": _get_global}
