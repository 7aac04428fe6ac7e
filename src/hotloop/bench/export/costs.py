"""What one op on tensors computes and moves."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import linalg

from hotloop.importers.mlir.parsing import operations

_ARITHMETIC = re.compile(r"math\.\w+|arith\.(?:add|sub|mul|div|rem|neg|max|min)\w*f")


def tensor_types(values: Iterable[Any]) -> list[Any]:
    return [value.type for value in values if isinstance(value.type, ir.RankedTensorType)]


def size_of(types: Iterable[Any]) -> int:
    def width(kind: Any) -> int:
        if isinstance(kind, ir.ComplexType):
            return 2 * width(kind.element_type)
        return -(-getattr(kind, "width", 64) // 8)

    return sum(math.prod(each.shape) * width(each.element_type) for each in types)


def _maps(op: Any) -> list[Any]:
    found = linalg.get_indexing_maps(op) if op.name.startswith("linalg.") else None
    return [each.value for each in found] if found else []


def inputs_of(op: Any) -> list[Any]:
    """Without the tensors that only give a linalg op its results' shapes."""
    return list(op.operands)[: -len(op.results) if _maps(op) and len(op.results) else None]


def _arithmetic(op: Any) -> list[str]:
    return [inner.name.partition(".")[2] for inner in operations(op) if _ARITHMETIC.fullmatch(inner.name)]


def name_of(op: Any) -> str:
    steps = dict.fromkeys(_arithmetic(op)) if op.name == "linalg.generic" else None
    return op.name if steps is None else f"{op.name}({', '.join(steps) or 'copy'})"


def _iterations(op: Any) -> int:
    sizes = {}
    for operand, mapping in zip(op.operands, maps := _maps(op), strict=False):
        for result, size in zip(mapping.results, getattr(operand.type, "shape", ()), strict=False):
            if re.fullmatch(r"d\d+", str(result)):
                sizes[str(result)] = size
    return math.prod(sizes.values()) if maps else 0


def flops_of(op: Any) -> int:
    """The floating-point operations in its body, for every point of its loops. A function counts as one."""
    return _iterations(op) * len(_arithmetic(op))


def gathered_bytes(op: Any) -> int:
    """What its body picks from tensors that are not among its operands, as an embedding does."""
    picks = Counter(inner.operands[0] for inner in operations(op) if inner.name == "tensor.extract")
    total = 0
    for table, count in picks.items():
        if table.type.has_static_shape and (elements := math.prod(table.type.shape)):
            total += size_of([table.type]) // elements * min(count * _iterations(op), elements)
    return total
