"""The DaCe node that carries out a call."""

import json
from typing import Any

from dace import SDFGState, serialize
from dace.libraries import blas, linalg, standard
from dace.libraries.standard.nodes.merge_node import MergeLibraryNode

from hotloop.codegen.sdfg.aborts import abort_tasklet
from hotloop.codegen.sdfg.descriptors import dace_type
from hotloop.codegen.sdfg.spelling import Speller, python
from hotloop.tree.expr import Expr, Name, rewrite
from hotloop.tree.nodes import Array, Call, Tree
from hotloop.tree.routines import (
    TERM,
    TOTAL,
    Abort,
    Contraction,
    Outside,
    Reduction,
    Selection,
    Transposition,
)
from hotloop.tree.types import Declared, value_of


def dace_node(call: Call, tree: Tree, state: SDFGState) -> Any:
    dtype = next((tree.arrays[o.element.array].dtype for o in call.operands if o.written), "")
    match call.routine:
        case Abort(message):
            return abort_tasklet(message, [operand.connector for operand in call.operands])
        case Contraction():
            return (blas.Dot if call.kind == "Dot" else blas.MatMul)(call.label)
        case Reduction(combine, axes, identity):
            start = None if identity is None else value_of(identity).item()
            return standard.Reduce(call.label, _lambda(combine, dtype), axes and list(axes), start)
        case Transposition(axes):
            if call.kind == "Transpose":
                return linalg.Transpose(call.label, dace_type(dtype))
            return linalg.TensorTranspose(call.label, list(axes))
        case Selection():
            return MergeLibraryNode(call.label)
    assert isinstance(call.routine, Outside)
    saved = json.loads(call.routine.document)
    return serialize.from_json(saved, {"sdfg": state.sdfg, "sdfg_state": state, "version": saved["version"]})


def _lambda(combine: Expr, dtype: str) -> str:
    scalars = Declared(dict.fromkeys((TOTAL.array, TERM.array), Array(dtype, ())), {})
    parameters: dict[Expr, Expr] = {TOTAL: Name("a"), TERM: Name("b")}
    return f"lambda a, b: {python(rewrite(Speller(scalars).stored(combine), lambda p: parameters.get(p, p)))}"
