"""What a library node computes, in the tree's own terms where it has them."""

import json
from contextlib import suppress
from typing import Any

import dace

from hotloop.codegen.sdfg.dialect import Dialect
from hotloop.codegen.sdfg.libraries import holds_libraries
from hotloop.importers.sdfg.tasklets import combine
from hotloop.tree.expr import UnsupportedError, loads, names, parse
from hotloop.tree.nodes import Array
from hotloop.tree.routines import (
    TERM,
    TOTAL,
    Contraction,
    Outside,
    Reduction,
    Routine,
    Selection,
    Transposition,
)
from hotloop.tree.types import Declared, value_of

_DEFAULTS = {
    "alpha": 1, "beta": 0, "n": None, "accumulator_type": None, "transA": False, "transB": False,
    "conjugate": False,
}  # fmt: skip


def routine_of(node: Any, state: Any, dtype: str) -> Routine:
    """`dtype` is that of the result."""
    is_stock = type(node).__module__.startswith("dace.libraries.")
    if is_stock and all(getattr(node, name, value) == value for name, value in _DEFAULTS.items()):
        match type(node).__name__:
            case "MatMul" | "Dot" if len(state.in_edges(node)) == 2:
                return Contraction()
            case "Transpose" | "TensorTranspose":
                return Transposition(tuple(getattr(node, "axes", None) or (1, 0)))
            case "MergeLibraryNode":
                return Selection()
            case "Reduce":
                with suppress(UnsupportedError):
                    return _reduction(node, dtype)
    document = json.dumps(node.to_json(state) | {"version": dace.__version__})
    return Outside(document, tuple(getattr(node, "implementations", ())), holds_libraries(node))


def _reduction(node: Any, dtype: str) -> Reduction:
    dialect = Dialect(Declared(dict.fromkeys((TOTAL.array, TERM.array), Array(dtype, ())), {}))
    step, identity = combine(node.wcr, TOTAL, TERM), None
    if names(step) or not set(loads(step)) <= {TOTAL, TERM}:
        raise UnsupportedError(f"conflict resolution {node.wcr}")
    # A saved SDFG holds the identity as text.
    if str(node.identity) != "None":
        given = parse(str(node.identity))
        if loads(given) or value_of(identity := dialect.stored(given, dtype)) is None:
            raise UnsupportedError(f"identity {node.identity}")
    return Reduction(dialect.stored(step, dtype), None if node.axes is None else tuple(node.axes), identity)
