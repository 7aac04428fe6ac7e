"""Lowering linalg and tensors to loops on memrefs, with MLIR's own passes."""

from collections.abc import Sequence
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import linalg
from iree.compiler.passmanager import PassManager

LOWERED_DIALECTS = ("linalg", "tensor", "bufferization")

_BUFFERIZE = (
    "func.func(iree-codegen-decompose-softmax,convert-elementwise-to-linalg,empty-tensor-to-alloc-tensor)",
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map}",
)
_TO_LOOPS = ("func.func(convert-linalg-to-parallel-loops)", "canonicalize", "cse")
_EXPAND_INDICES = ("func.func(affine-expand-index-ops-as-affine)",)


def lower(module: Any, function: Any) -> None:
    """Runs only the passes that the module needs, so that plain loops stay as they were written."""
    names: set[str] = set()
    types = [str(argument.type) for argument in function.regions[0].blocks[0].arguments]

    def note(op: Any) -> Any:
        names.add(op.name)
        types.extend("tensor" for result in op.results if isinstance(result.type, ir.RankedTensorType))
        return ir.WalkResult.ADVANCE

    module.walk(note)
    tensors = any(kind.startswith("tensor") for kind in types)
    passes: list[str] = []
    if tensors:
        _protect_arguments(function)
        passes += _BUFFERIZE
    if tensors or any(name.startswith("linalg.") for name in names):
        passes += _TO_LOOPS
    if names & {"affine.linearize_index", "affine.delinearize_index"}:
        passes += _EXPAND_INDICES
    if passes:
        PassManager.parse(f"builtin.module({','.join(passes)})").run(module)


def _protect_arguments(function: Any) -> None:
    """A tensor is a value: without this, bufferization would reuse the caller's arrays as scratch space."""
    read_only = {"bufferization.writable": ir.BoolAttr.get(False)}
    function.attributes["arg_attrs"] = ir.ArrayAttr.get(
        [
            ir.DictAttr.get(read_only if isinstance(argument.type, ir.RankedTensorType) else {})
            for argument in function.regions[0].blocks[0].arguments
        ]
    )


def update_carried_tensors_in_place(ops: Sequence[Any]) -> None:
    """Bufferization refuses a loop that yields a new tensor, so this copies it into the carried one."""
    for loop in (op for op in ops if op.name == "scf.for"):
        body = loop.regions[0].blocks[0]
        end = body.operations[len(body.operations) - 1]
        for position, carried in enumerate(list(body.arguments)[1:]):
            if isinstance(carried.type, ir.RankedTensorType) and end.operands[position] != carried:
                with ir.InsertionPoint(end), loop.location:
                    end.operands[position] = linalg.copy(end.operands[position], outs=[carried])
