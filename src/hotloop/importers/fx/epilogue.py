"""What is computed from each of a layer's results at once, while that is in the nearest cache."""

from collections.abc import Collection, Mapping, Sequence

from hotloop.importers.fx.body import Body, Buffer, Scalar
from hotloop.importers.fx.index import Index, Loop, Position, flat
from hotloop.importers.fx.nests import Nest, nests_over
from hotloop.importers.fx.sizes import Size, Unsupported, expression, product, quotient
from hotloop.importers.fx.statements import Statements
from hotloop.importers.fx.values import Value
from hotloop.tree import nodes
from hotloop.tree.expr import Expr, Load
from hotloop.tree.layers import COLUMN, RESULT, ROW, unflattened


def dependents(layer: Value, values: Sequence[Value]) -> tuple[set[Value], set[Value]]:
    """All that follows from the layer, and of that the values whose elements each need only one result."""
    assert layer.layer
    later, aligned = {layer, *layer.layer.also}, {layer}
    for value in values:
        if reads := [view for view in value.operands if view.value in later]:
            later.add(value)
            is_aligned = all(
                view.value in aligned and view.fills(value.shape, value.strides) for view in reads
            )
            if is_aligned and value.is_elementwise:
                aligned.add(value)
    return later, aligned


def epilogue_nest(layer: Value, targets: Mapping[Value, Collection[Buffer]]) -> Nest:
    """Stores these aligned values. Raises Unsupported if that cannot go row by row."""
    assert layer.layer
    columns = layer.layer.columns

    def fill(body: Body, position: Position) -> None:
        offset = flat(position, (columns, 1))
        body.known[layer, offset] = Scalar(body, RESULT, layer.kind)
        for value, buffers in targets.items():
            for buffer in buffers:
                body.store(value.at(body, offset), buffer, offset)

    rows = quotient(product(layer.shape), columns)
    assert rows
    nest, *others = nests_over((rows, columns), (0, 1), fill)
    for position in reversed(range(len(nest.loops) - 1)):
        if nest.loops[position + 1].size != columns or position + 2 < len(nest.loops):
            nest.join(position)
    if others or (columns != 1 and nest.loops[-1].size != columns):
        raise Unsupported("the rows of a layer would be cut")
    return nest


def epilogue_body(nest: Nest, columns: Size, statements: Statements) -> nodes.Body:
    rows = nest.loops if columns == 1 else nest.loops[:-1]
    index = unflattened(ROW, [expression(loop.size) for loop in rows])
    variables: dict[Loop, Expr] = dict(zip(nest.loops, [*index, COLUMN], strict=False))

    def element(buffer: Buffer, offset: Index, values: Mapping[Loop, Expr]) -> Load:
        return Load(statements.flat(buffer), (offset.expression(values),))

    return statements.body(nest, variables, element)
