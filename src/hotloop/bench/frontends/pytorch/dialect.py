"""Gives the operators of a file in the torch dialect the same corrections as those of an exported model."""

import re
from typing import Any

import torch
from iree.compiler import ir

from hotloop.bench.frontends.mlirfile import parse_type
from hotloop.bench.frontends.pytorch.export import export_model
from hotloop.importers.mlir.parsing import operations
from hotloop.support.errors import HotloopError


def correct_operators(text: str, names: re.Pattern[str]) -> str:
    """Exports each operator that `names` matches by itself, where its sizes and settings are constants."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        exported: dict[str, str | None] = {}
        for op in [op for op in operations(module.operation) if names.fullmatch(op.name)]:
            try:
                arguments = list(map(_argument, op.operands))
            except HotloopError:
                continue
            if (key := f"{op.name} {arguments}") not in exported:
                exported[key] = _export(op.name, arguments)
            if replacement := exported[key]:
                _inline(ir.Module.parse(replacement), op)
        return str(module).rstrip("\n") + "\n"


def _is_tensor(value: Any) -> bool:
    return str(value.type).startswith("!torch.vtensor")


def _argument(value: Any) -> Any:
    """A tensor without memory, or a constant."""
    if _is_tensor(value) and "?" not in str(value.type):
        shape, dtype = parse_type("an operand", str(value.type))
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device="meta")
    name = value.owner.name if isinstance(value, ir.OpResult) else ""
    if name == "torch.prim.ListConstruct":
        return list(map(_argument, value.owner.operands))
    if name == "torch.constant.none":
        return None
    if name in ("torch.constant.int", "torch.constant.float", "torch.constant.bool", "torch.constant.str"):
        return value.owner.attributes["value"].value
    raise HotloopError("an operand is not constant")


def _export(name: str, arguments: list[Any]) -> str | None:
    packet, _, overload = name.removeprefix("torch.aten.").partition(".")
    operator = getattr(getattr(torch.ops.aten, packet), overload or "default")

    def apply(*given: Any) -> Any:
        named = list(zip(operator._schema.arguments, given, strict=True))
        keywords = {each.name: value for each, value in named if each.kwarg_only}
        return operator(*(value for each, value in named if not each.kwarg_only), **keywords)

    inputs = [torch.ones_like(each, device="cpu") if torch.is_tensor(each) else each for each in arguments]
    try:
        return export_model(apply, tuple(inputs), [], guarded=False)[0]
    except (HotloopError, RuntimeError):  # Not every use that MLIR accepts is one that PyTorch does.
        return None


def _inline(replacement: Any, op: Any) -> None:
    block = replacement.body.operations[0].regions[0].blocks[0]
    *body, end = list(block.operations)
    if [each.type for each in end.operands] != [each.type for each in op.results]:
        return
    for argument, operand in zip(block.arguments, filter(_is_tensor, op.operands), strict=True):
        argument.replace_all_uses_with(operand)
    for each in body:
        each.move_before(op)
    for old, new in zip(op.results, end.operands, strict=True):
        old.replace_all_uses_with(new)
    end.erase()
    op.erase()
