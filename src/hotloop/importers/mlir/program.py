"""One MLIR function as a loop tree: its signature, its body and its results."""

import re
from dataclasses import replace
from typing import Any

from iree.compiler import ir

from hotloop.importers.mlir import affine, constants, control, memory, scalars, views
from hotloop.importers.mlir.folding import fold
from hotloop.importers.mlir.parsing import Document
from hotloop.importers.mlir.translator import Translator, terminator
from hotloop.importers.mlir.values import Scalar, UnconvertibleError, Value, bits, constant, dtype_of
from hotloop.tree.expr import ONE, Load, Name
from hotloop.tree.nodes import Array, Tree
from hotloop.tree.promotion import Promotion

HANDLERS = {
    name: handler
    for dialect in (scalars, memory, views, constants, control, affine)
    for name, handler in dialect.HANDLERS.items()
}

# Arithmetic on symbols within these bounds is known not to wrap, and so stays affine.
_SYMBOL_BOUNDS = {32: 2**30, 64: 2**48}
_SIZE_ARITHMETIC = {
    f"arith.{name}" for name in ("index_cast", "index_castui", "extsi", "addi", "subi", "divsi")
}


def translate(document: Document, module: Any, function: Any, apart: bool) -> Tree:
    t, region = Translator(document, module, HANDLERS), function.regions[0]
    name = function.attributes["sym_name"].value
    returned = list(terminator(region).operands)
    names = ["__return"] if len(returned) == 1 else [f"__return_{n}" for n in range(len(returned))]
    t.results, t.calls = dict(zip(returned, names, strict=True)), [name]
    parameters = {f"arg{position}": value for position, value in enumerate(region.blocks[0].arguments)}
    try:
        arguments = [_argument(t, key, parameter) for key, parameter in parameters.items()]
        for key, value in zip(names, t.region(region, arguments), strict=True):
            if key not in t.arrays:
                _result(t, key, value)
    except UnconvertibleError as error:
        raise document.unsupported(function, str(error)) from None
    constants.refuse_state(t, tuple(t.body))
    # The name ends up in C++, where it must be neither `main` nor a keyword or a library function.
    label = f"mlir_{re.sub(r'[^A-Za-z0-9]+', '_', name)[:60]}"
    tree = fold(Tree(label, t.arrays, t.symbols, (*t.prologue, *t.body), tuple(parameters)), t.bound, apart)
    return Promotion(tree).tree(tree)


def _argument(t: Translator, name: str, parameter: Any) -> Value:
    kind = parameter.type
    dtype = dtype_of(kind)
    if isinstance(kind, ir.MemRefType):
        if 0 in kind.shape:
            raise UnconvertibleError(f"{name} has no elements")
        shape = [
            _symbol(t, f"{name}_d{axis}", "int64", is_size=True)
            if kind.is_dynamic_dim(axis)
            else constant(size)
            for axis, size in enumerate(kind.shape)
        ]
        t.arrays[name] = Array(dtype, tuple(size.expr for size in shape) or (ONE,), "argument")
        view = memory.whole_view(t, name, shape)
        return view if memory.is_dense(kind) else replace(view, whole=None)
    if "int" in dtype and bits(dtype) >= 32 and _counts(parameter):
        return _symbol(t, name, dtype, is_size=False)
    t.arrays[name] = Array(dtype, (), "argument")
    return Scalar(Load(name), dtype)


def _counts(value: Any, steps: int = 4) -> bool:
    """Whether an integer ends up as a size or a position, for which no value can be made up."""
    if isinstance(value.type, ir.IndexType):
        return True
    for use in value.uses:
        user = use.owner.operation
        if user.name == "scf.for" and use.operand_number < 3:
            return True
        if steps and user.name in _SIZE_ARITHMETIC and _counts(user.results[0], steps - 1):
            return True
    return False


def _symbol(t: Translator, name: str, dtype: str, is_size: bool) -> Scalar:
    t.symbols[name] = "int64"
    bound = _SYMBOL_BOUNDS[bits(dtype)]
    return Scalar(Name(name), dtype, (0 if is_size else -bound, bound))


def _result(t: Translator, name: str, value: Value) -> None:
    if isinstance(value, Scalar):
        memory.store(t, memory.allocate_result(t, name, value.dtype, ()), (), value.expr)
        return
    first, *others = memory.options(value)
    if any(other.shape != first.shape for other in others):
        raise UnconvertibleError("the size of a result depends on data")
    memory.copy(t, value, memory.allocate_result(t, name, first.dtype, first.shape))
