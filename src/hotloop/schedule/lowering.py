"""Library calls written out as loops, in the order that walks their operands contiguously."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hotloop.importers.sdfg.tasklets import combine, reduce_identity
from hotloop.schedule.action import IllegalError, require, require_none
from hotloop.schedule.cursor import Cursor
from hotloop.tree.blocks import element_at, nest
from hotloop.tree.dependences import conflicts
from hotloop.tree.expr import ONE, ZERO, Expr, Load, Name, UnsupportedError, cast, op
from hotloop.tree.nodes import Assign, Body, Call, Operand
from hotloop.tree.types import converted


@dataclass(frozen=True)
class _Contraction:
    """`result = update(result, inputs)` over named axes. An axis that the result lacks is reduced."""

    axes: str
    """In loop order, one letter each."""
    inputs: Sequence[tuple[Operand, str]]
    result: tuple[Operand, str]
    update: Callable[[Load, Sequence[Expr]], Expr]
    start: Expr | None
    converts: bool = True
    """Whether the inputs first take the result's type."""


_LETTERS = "abcdefghlopqrstuvwxyz"


def _squeezed(operand: Operand) -> Operand:
    kept = [axis for axis, size in enumerate(operand.shape) if size != ONE]
    index = [Name(f"_d{kept.index(axis)}") if axis in kept else ZERO for axis in range(len(operand.shape))]
    shape = tuple(operand.shape[axis] for axis in kept)
    return Operand(operand.connector, element_at(operand.element, index), shape, operand.written)


def _sum_of_products(total: Load, values: Sequence[Expr]) -> Expr:
    return op("+", total, op("*", *values))


def _product(call: Call, inputs: Sequence[Operand], result: Operand) -> _Contraction:
    node = call.node
    plain = (
        getattr(node, "alpha", 1) == 1 and getattr(node, "beta", 0) == 0 and getattr(node, "n", None) is None
    )
    options = ("transA", "transB", "conjugate")
    require(
        plain and len(inputs) == 2 and not any(getattr(node, name, False) for name in options),
        "it has options",
    )
    a, b = sorted(inputs, key=lambda operand: operand.connector)
    for left, right, out in ((a, b, result), map(_squeezed, (a, b, result))):
        ranks = len(left.shape), len(right.shape)
        batch = _LETTERS[: max(*ranks, 2) - 2]
        rows, columns = "m" * (ranks[0] > 1), "n" * (ranks[1] > 1)
        spelled = (batch + rows + "k")[-ranks[0] :], (batch + "k" + columns)[-ranks[1] :]
        out = out if batch + rows + columns else _squeezed(out)
        found = _Contraction(
            batch + rows + "k" + columns,
            list(zip((left, right), spelled, strict=True)),
            (out, batch + rows + columns),
            _sum_of_products,
            ZERO,
        )
        if _extents(found) is not None:
            return found
    raise IllegalError("its shapes are not those of a plain product")


def _reduce(call: Call, inputs: Sequence[Operand], result: Operand) -> _Contraction:
    source = inputs[0]
    reduced = range(len(source.shape)) if call.node.axes is None else call.node.axes
    axes = "".join(_LETTERS[axis] for axis, size in enumerate(source.shape) if size != ONE)
    kept = "".join(letter for letter in axes if _LETTERS.index(letter) not in reduced)
    start = reduce_identity(call.node)
    require(axes != kept, "it reduces over nothing")
    return _Contraction(
        axes,
        [(_squeezed(source), axes)],
        (_squeezed(result), kept),
        lambda old, new: combine(call.node.wcr, old, new[0]),
        start,
    )


def _transpose(call: Call, inputs: Sequence[Operand], result: Operand) -> _Contraction:
    require(getattr(call.node, "alpha", 1) == 1 and getattr(call.node, "beta", 0) == 0, "it has options")
    order = getattr(call.node, "axes", None) or (1, 0)
    spelled = "".join(_LETTERS[axis] for axis in order)
    return _Contraction(
        spelled, [(inputs[0], _LETTERS[: len(order)])], (result, spelled), lambda _, new: new[0], None
    )


def _merge(call: Call, inputs: Sequence[Operand], result: Operand) -> _Contraction:
    """`np.where`. An input's axes line up with the result's last ones, and one of length 1 is repeated."""
    axes = _LETTERS[: len(result.shape)]
    by_name = {operand.connector: operand for operand in inputs}
    spelled = []
    for operand in (by_name[f"_mrg_{name}"] for name in ("mask", "t", "f")):
        own = zip(axes[::-1], operand.shape[::-1], strict=False)
        spelled.append((_squeezed(operand), "".join(axis for axis, size in own if size != ONE)[::-1]))
    return _Contraction(axes, spelled, (result, axes), lambda _, new: op("if", *new), None, converts=False)


LOWERINGS = {
    "MergeLibraryNode": _merge,
    "MatMul": _product,
    "Dot": _product,
    "Reduce": _reduce,
    "Transpose": _transpose,
    "TensorTranspose": _transpose,
}


def _extents(contraction: _Contraction) -> dict[str, Expr] | None:
    """The extent of each axis, or None if the operands disagree."""
    extents: dict[str, Expr] = {}
    for operand, axes in (*contraction.inputs, contraction.result):
        if len(axes) != len(operand.shape):
            return None
        if any(
            extents.setdefault(axis, size) != size for axis, size in zip(axes, operand.shape, strict=True)
        ):
            return None
    return extents


def lowered(cursor: Cursor, call: Call) -> Body:
    inputs = [operand for operand in call.operands if operand.connector and not operand.written]
    (result,) = (operand for operand in call.operands if operand.written)
    reads, write = Call(call.kind, tuple(inputs), None), Call(call.kind, (result,), None)
    require_none(conflicts(cursor.tree, cursor.around, (reads,), (write,)), "the result overlaps an input in")
    try:
        return _loops(cursor, call, LOWERINGS[call.kind](call, inputs, result))
    except UnsupportedError as error:
        raise IllegalError(f"{call.label} has an unsupported {error}") from None


def _loops(cursor: Cursor, call: Call, contraction: _Contraction) -> Body:
    if (extents := _extents(contraction)) is None:
        raise IllegalError(f"the shapes of {call.label} do not agree")
    dtype = cursor.tree.arrays[contraction.result[0].element.array].dtype
    variables = {axis: cursor.fresh(f"{call.label}_{axis}") for axis in contraction.axes}

    def element(operand: Operand, axes: str, names: dict[str, str]) -> Load:
        return element_at(operand.element, [Name(names[axis]) for axis in axes])

    def loops(axes: str, names: dict[str, str], body: Body) -> Body:
        return nest([names[axis] for axis in axes], [extents[axis] for axis in axes], body)

    target = element(*contraction.result, variables)
    values: list[Expr] = [element(*each, variables) for each in contraction.inputs]
    if contraction.converts:
        values = [converted(value, dtype, cursor.tree) for value in values]
    update = Assign(target, contraction.update(target, values))
    # The result starts just outside the first reduced axis, where its producer and consumer can fuse with it.
    kept = contraction.result[1]
    split = next((n for n, axis in enumerate(contraction.axes) if axis not in kept), len(contraction.axes))
    outer, inner = contraction.axes[:split], contraction.axes[split:]
    body = loops(inner, variables, (update,))
    if contraction.start is not None:
        rest = "".join(axis for axis in inner if axis in kept)
        own = variables | {axis: cursor.fresh(variables[axis]) for axis in rest}
        body = (
            loops(rest, own, (Assign(element(*contraction.result, own), cast(dtype, contraction.start)),))
            + body
        )
    return loops(outer, variables, body)
