"""Calls written out as loops, in the order that walks their operands contiguously."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from hotloop.tree.blocks import element_at, nest
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ONE, ZERO, Expr, Load, Name, UnsupportedError, op, rewrite
from hotloop.tree.nodes import Assign, Body, Call, Operand
from hotloop.tree.promotion import promoted
from hotloop.tree.routines import TERM, TOTAL, Contraction, Reduction, Selection, Transposition
from hotloop.tree.types import Declarations, converted, number

LOWERED = (Contraction, Reduction, Selection, Transposition)
_LETTERS = "abcdefghlopqrstuvwxyz"


@dataclass(frozen=True)
class Einsum:
    """`result = update(result, inputs)` over named axes. An axis that the result lacks is reduced."""

    axes: str
    """In loop order, one letter each."""
    inputs: Sequence[tuple[Operand, str]]
    result: tuple[Operand, str]
    update: Callable[[Load, Sequence[Expr]], Expr]
    start: Expr | None

    @property
    def extents(self) -> dict[str, Expr] | None:
        """The extent of each axis, or None if the operands disagree."""
        extents: dict[str, Expr] = {}
        for operand, axes in (*self.inputs, self.result):
            if len(axes) != len(operand.shape):
                return None
            if any(extents.setdefault(axis, n) != n for axis, n in zip(axes, operand.shape, strict=True)):
                return None
        return extents


def einsum(call: Call, tables: Declarations) -> Einsum:
    """Raises UnsupportedError where the operands' shapes do not fit the routine."""
    inputs = [operand for operand in call.operands if operand.connector and not operand.written]
    (result,) = (operand for operand in call.operands if operand.written)
    writer = _Writer(tables, tables.arrays[result.element.array].dtype, result)
    match call.routine:
        case Contraction():
            found = writer.product(*sorted(inputs, key=lambda operand: operand.connector))
        case Reduction():
            found = writer.reduction(call.routine, inputs[0])
        case Transposition(order):
            spelled = "".join(_LETTERS[axis] for axis in order)
            source = inputs[0], _LETTERS[: len(order)]
            found = Einsum(spelled, [source], (result, spelled), lambda _, new: writer.stored(new[0]), None)
        case _:
            found = writer.selection({operand.connector: operand for operand in inputs})
    if found.extents is None:
        raise UnsupportedError(f"the shapes of {call.label} do not agree")
    return found


def _squeezed(operand: Operand) -> Operand:
    kept = [axis for axis, size in enumerate(operand.shape) if size != ONE]
    index = [Name(f"_d{kept.index(axis)}") if axis in kept else ZERO for axis in range(len(operand.shape))]
    shape = tuple(operand.shape[axis] for axis in kept)
    return replace(operand, element=element_at(operand.element, index), shape=shape)


@dataclass(frozen=True)
class _Writer:
    tables: Declarations
    dtype: str
    result: Operand

    def stored(self, value: Expr) -> Expr:
        return converted(value, self.dtype, self.tables)

    def add_product(self, total: Load, values: Sequence[Expr]) -> Expr:
        factors = [self.stored(value) for value in values]
        if kind(self.dtype) in "iufc":
            return op("+", total, op("*", *factors))
        return self.stored(promoted("+", [total, promoted("*", factors, self.tables)], self.tables))

    def product(self, a: Operand, b: Operand) -> Einsum:
        for left, right, out in ((a, b, self.result), map(_squeezed, (a, b, self.result))):
            ranks = len(left.shape), len(right.shape)
            batch = _LETTERS[: max(*ranks, 2) - 2]
            rows, columns = "m" * (ranks[0] > 1), "n" * (ranks[1] > 1)
            spelled = (batch + rows + "k")[-ranks[0] :], (batch + "k" + columns)[-ranks[1] :]
            found = Einsum(
                batch + rows + "k" + columns,
                list(zip((left, right), spelled, strict=True)),
                (out if batch + rows + columns else _squeezed(out), batch + rows + columns),
                self.add_product,
                number(0, self.dtype),
            )
            if found.extents is not None:
                return found
        raise UnsupportedError("its shapes are not those of a plain product")

    def reduction(self, routine: Reduction, source: Operand) -> Einsum:
        reduced = range(len(source.shape)) if routine.axes is None else routine.axes
        axes = "".join(_LETTERS[axis] for axis, size in enumerate(source.shape) if size != ONE)
        kept = "".join(letter for letter in axes if _LETTERS.index(letter) not in reduced)
        if axes == kept:
            raise UnsupportedError("it reduces over nothing")

        def update(total: Load, terms: Sequence[Expr]) -> Expr:
            values: dict[Expr, Expr] = {TOTAL: total, TERM: self.stored(terms[0])}
            return rewrite(routine.combine, lambda part: values.get(part, part))

        return Einsum(
            axes, [(_squeezed(source), axes)], (_squeezed(self.result), kept), update, routine.identity
        )

    def selection(self, inputs: dict[str, Operand]) -> Einsum:
        """An input's axes line up with the result's last ones, and one of length 1 is repeated."""
        axes, spelled = _LETTERS[: len(self.result.shape)], []
        for operand in (inputs[f"_mrg_{name}"] for name in ("mask", "t", "f")):
            own = zip(axes[::-1], operand.shape[::-1], strict=False)
            spelled.append((_squeezed(operand), "".join(axis for axis, size in own if size != ONE)[::-1]))
        return Einsum(
            axes,
            spelled,
            (self.result, axes),
            lambda _, new: self.stored(promoted("if", new, self.tables)),
            None,
        )


def as_loops(call: Call, tables: Declarations, fresh: Callable[[str], str]) -> Body:
    """For a result that overlaps no input. `fresh` gives the names of the loop variables."""
    found = einsum(call, tables)
    extents = found.extents or {}
    variables = {axis: fresh(f"{call.label}_{axis}") for axis in found.axes}

    def element(operand: Operand, axes: str, names: dict[str, str]) -> Load:
        return element_at(operand.element, [Name(names[axis]) for axis in axes])

    def loops(axes: str, names: dict[str, str], body: Body) -> Body:
        return nest([names[axis] for axis in axes], [extents[axis] for axis in axes], body)

    target = element(*found.result, variables)
    value = found.update(target, [element(*each, variables) for each in found.inputs])
    # The result starts just outside the first reduced axis, where its producer and consumer can fuse with it.
    kept = found.result[1]
    split = next((n for n, axis in enumerate(found.axes) if axis not in kept), len(found.axes))
    outer, inner = found.axes[:split], found.axes[split:]
    body = loops(inner, variables, (Assign(target, value, line=call.line),))
    if found.start is not None:
        rest = "".join(axis for axis in inner if axis in kept)
        own = variables | {axis: fresh(variables[axis]) for axis in rest}
        body = loops(rest, own, (Assign(element(*found.result, own), found.start, line=call.line),)) + body
    return loops(outer, variables, body)
