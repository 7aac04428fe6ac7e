"""From a frontend's dialect to linalg on tensors, with the weights as arguments."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from iree.compiler import ir
from iree.compiler.passmanager import PassManager

from hotloop.importers.mlir.constants import elements
from hotloop.importers.mlir.layouts import maps_of, put_channels_last, reorder_loops
from hotloop.importers.mlir.parsing import SUPPORTED, Document, operations
from hotloop.importers.mlir.values import UnconvertibleError, dtype_of

_PIPELINES = {
    "torch": "torchdynamo-export-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline",
    "stablehlo": "iree-stablehlo-input-transformation-pipeline",
    "chlo": "iree-stablehlo-input-transformation-pipeline",
    "tosa": "iree-tosa-input-transformation-pipeline",
}
_SMALLEST_WEIGHT = 16


def to_linalg(
    text: str,
    origin: str,
    keep: Callable[[str, Any], None] = lambda name, module: None,
    *,
    layouts: bool = False,
) -> tuple[str, list[np.ndarray]]:
    """The module, and the arrays that `main` now takes after its own. `keep` sees each step.

    With `layouts`, the images of convolutions get their channels last.
    """
    document = Document(text, origin)
    with ir.Context(), ir.Location.unknown():
        module, _ = document.parse("main")
        lower_to_linalg(document, module)
        keep("linalg", module)
        weights = _lift_weights(document, main := ir.SymbolTable(module)["main"].operation)
        _run(document, module, "canonicalize", "func.func(linalg-generalize-named-ops)", "cse")
        if layouts:
            put_channels_last(main, weights)
            _declare_arguments(main)
            _run(document, module, "cse")
        for op in operations(module):
            _accumulate_rows(op)
        keep("prepared", module)
        return str(module), weights


def lower_to_linalg(document: Document, module: Any, *then: str) -> None:
    """In place, with all calls inlined. `then` are further passes."""
    dialects = {op.name.partition(".")[0] for op in operations(module)}
    if "torch" in str(ir.SymbolTable(module)["main"].attributes["function_type"]):
        dialects.add("torch")
    passes = dict.fromkeys(pipeline for name, pipeline in _PIPELINES.items() if name in dialects)
    _run(document, module, *passes, "inline", "symbol-dce", *then)


def _run(document: Document, module: Any, *passes: str) -> None:
    try:
        PassManager.parse(f"builtin.module({','.join(passes)})").run(module)
    except ir.MLIRError as error:
        raise document.diagnosed(error, "cannot lower to linalg", SUPPORTED) from None


def _lift_weights(document: Document, function: Any) -> list[np.ndarray]:
    """DaCe would spell them out in the C++ source."""
    block, weights = function.regions[0].blocks[0], []
    for op in [op for op in operations(function) if op.name == "arith.constant"]:
        kind, value = op.result.type, op.attributes["value"]
        if not isinstance(kind, ir.RankedTensorType) or getattr(value, "is_splat", False):
            continue
        count = math.prod(kind.shape)
        if count < _SMALLEST_WEIGHT and isinstance(value, ir.DenseElementsAttr):
            continue
        try:
            weights.append(
                elements(document.text, value, dtype_of(kind.element_type), count).reshape(kind.shape)
            )
        except UnconvertibleError as error:
            raise document.unsupported(op, str(error)) from None
        users = [use.owner.operation for use in op.result.uses]
        if len(users) == 1 and users[0].name == "linalg.transpose" and users[0].operands[1] != op.result:
            op = users[0]
            weights[-1] = np.ascontiguousarray(weights[-1].transpose(list(op.attributes["permutation"])))
        op.result.replace_all_uses_with(block.add_argument(op.result.type, op.location))
    _declare_arguments(function)
    if "arg_attrs" in function.attributes:
        del function.attributes["arg_attrs"]
    return weights


def _declare_arguments(function: Any) -> None:
    types = [argument.type for argument in function.regions[0].blocks[0].arguments]
    results = function.attributes["function_type"].value.results
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, results))


def _accumulate_rows(op: Any) -> None:
    """Has a product or convolution add to a whole row at a time. Each sum keeps its order.

    The tuner runs the unscheduled program many times, which is slow where it walks down columns.
    """
    if op.name != "linalg.generic" or len(op.operands) != 3 or len(op.results) != 1:
        return
    kinds, result = list(op.attributes["iterator_types"]), list(maps_of(op)[-1].results)
    if result:
        last = str(result[-1])
        reorder_loops(
            op, sorted(range(len(kinds)), key=lambda n: (f"d{n}" == last, "reduction" in str(kinds[n])))
        )
