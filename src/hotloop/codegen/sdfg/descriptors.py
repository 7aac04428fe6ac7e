"""The tree's arrays and index expressions in DaCe's terms."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from dace import data, dtypes, subsets, symbolic

from hotloop.tree.dtypes import scalar_type
from hotloop.tree.expr import Expr, names
from hotloop.tree.nodes import STACK_BYTES, Array, Tree
from hotloop.tree.sizes import size_text, strides


def dace_type(dtype: str) -> Any:
    return dtypes.dtype_to_typeclass(scalar_type(dtype))


def to_sympy(expr: Expr, tree: Tree) -> Any:
    return _typed(expr, tuple((name, tree.symbols.get(name, "int64")) for name in sorted(names(expr))))


@lru_cache(maxsize=16384)
def _typed(expr: Expr, types: tuple[tuple[str, str], ...]) -> Any:
    """Symbols of one name but different types are unequal, which library nodes take for a size mismatch."""
    parsed, known = symbolic.pystr_to_symbolic(size_text(expr)), dict(types)
    return parsed.xreplace(
        {s: symbolic.symbol(s.name, dace_type(known[s.name])) for s in parsed.free_symbols}
    )


def span(first: Sequence[Expr], last: Sequence[Expr], tree: Tree) -> subsets.Range:
    ranges = [(to_sympy(a, tree), to_sympy(b, tree), 1) for a, b in zip(first, last, strict=True)]
    return subsets.Range(ranges or [(0, 0, 1)])


def descriptor(array: Array, tree: Tree) -> data.Data:
    owned = array.role != "argument"
    dtype = dace_type(array.dtype)
    if not array.shape:
        storage = dtypes.StorageType.Register if owned else dtypes.StorageType.Default
        return data.Scalar(dtype, transient=owned, storage=storage)
    shape = [to_sympy(size, tree) for size in array.shape]
    steps = [to_sympy(step, tree) for step in strides(array)]
    if array.role == "alias":
        return data.ArrayView(dtype, shape, strides=steps, transient=True, total_size=math.prod(shape))
    total = math.prod(shape)
    if array.strides is not None:
        total = 1 + sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    result = data.Array(dtype, shape, strides=steps, transient=owned, total_size=total)
    if array.role == "temporary":
        choose_storage(result)
    return result


def choose_storage(array: data.Data) -> None:
    """Where DaCe infers the stack, it does so at any size."""
    small = not symbolic.issymbolic(array.total_size) and array.total_size * array.dtype.bytes <= STACK_BYTES
    array.storage = dtypes.StorageType.Register if small else dtypes.StorageType.CPU_Heap
