"""Reads a nest as a contraction: for each row and column, inner loops update a few running results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hotloop.schedule.action import require, require_none
from hotloop.schedule.cursor import Cursor, only_loop
from hotloop.schedule.nests import perfect_nest
from hotloop.tree.affine import coefficient, is_size, may_trap, sub
from hotloop.tree.dependences import carried
from hotloop.tree.expr import Expr, Load, Op, certain_loads, loads, mentioned, subexpressions
from hotloop.tree.nodes import Assign, Body, Loop, Node
from hotloop.tree.operators import LAZY, OPERATORS
from hotloop.tree.types import is_integer
from hotloop.tree.walk import changing_names, needs, shape_names, storage, used, walk, written


@dataclass(frozen=True)
class Contraction:
    """`for row: for column: before; for inner: updates; after`.

    The bounds of either the column loop or the inner loop may follow the row, as in a triangular matrix.
    """

    row: Loop
    column: Loop
    inner: Loop
    window: tuple[Loop, ...]
    """More loops between `inner` and the updates, as in a convolution."""
    before: Body
    after: Body
    updates: tuple[Assign, ...]
    scalars: set[str]
    """Those that each pair of a row and a column has to itself."""
    held: tuple[Load, ...]
    """What passes from one part of the body to a later one, or from one update to the next."""
    of_rows: tuple[Expr, ...]
    """The largest parts of the updates that are the same for all columns."""
    of_columns: tuple[Expr, ...]

    def follows_row(self, loop: Loop) -> bool:
        return _slopes(self.row, loop) != (0, 0)

    @property
    def is_triangular(self) -> bool:
        return self.follows_row(self.column) or self.follows_row(self.inner)


def _slopes(row: Loop, loop: Loop) -> tuple[int | None, int | None]:
    return coefficient(loop.start, row.var), coefficient(loop.stop, row.var)


def has_the_shape(node: Node) -> bool:
    """A quick test, which `contraction_at` completes."""
    if not (isinstance(node, Loop) and len(node.body) == 1 and isinstance(column := node.body[0], Loop)):
        return False
    others = [each for each in column.body if not isinstance(each, Assign)]
    if len(others) != 1 or not isinstance(others[0], Loop):
        return False
    updates = perfect_nest(others[0])[-1].body
    return bool(updates) and all(isinstance(each, Assign) for each in updates)


def contraction_at(cursor: Cursor) -> Contraction:
    """Raises IllegalError unless the pairs of a row and a column may run in any order, and interleaved."""
    tree, row = cursor.tree, cursor.loop
    require(has_the_shape(row), f"{row.var} is no nest of two loops around loops of plain statements")
    column = only_loop(row)
    at, inner = next((n, each) for n, each in enumerate(column.body) if isinstance(each, Loop))
    band = (row, column, *perfect_nest(inner))
    require(
        all(each.step == 1 and not each.parallel for each in band), "its loops must be plain, with step 1"
    )
    require(not any(isinstance(n, Assign) and n.atomic for n, _ in walk(row.body)), "an update is atomic")
    changed = {storage(tree, name) for name in written(row.body)}
    moving = changed | {each.var for each in band}
    require_none(shape_names(tree, needs(tree, row.body)) & moving, "an array's shape follows")
    _check_bounds(cursor, band, changed)

    scalars = cursor.privatizable({name for name in changed if not tree.arrays[name].shape}, column)
    require_none({name for each in band for name in each.private} - scalars, "it has private arrays:")
    shared = carried(tree, cursor.around, row) | carried(tree, (*cursor.around, row), column)
    shared |= {name for name in changed if not tree.arrays[name].shape}
    require_none(shared - scalars, "the rows or the columns depend on each other through")

    before, after = column.body[:at], column.body[at + 1 :]
    updates = tuple(node for node in band[-1].body if isinstance(node, Assign))
    passed = sorted(written(before) & scalars & used((inner, *after)))
    held = tuple(dict.fromkeys((*(node.target for node in updates), *map(Load, passed))))
    require(
        len({storage(tree, load.array) for load in held}) == len(held), "it updates two elements of one array"
    )
    indices = {storage(tree, name) for load in held for index in load.index for name in mentioned(index)}
    require_none(indices & (changed | {each.var for each in band[2:]}), "the element that it updates follows")

    def operands(expr: Expr, certain: set[Load], is_guarded: bool) -> Iterator[Expr]:
        names = {storage(tree, name) for name in mentioned(expr)}
        if expr in held or names.isdisjoint((*changed, row.var, column.var)):
            return
        if names.isdisjoint(changed) and not {row.var, column.var} <= names:
            is_safe = not is_guarded or (certain.issuperset(loads(expr)) and not may_trap(expr))
            require(is_safe, "a test may be what keeps an operand valid")
            yield expr
            return
        require(isinstance(expr, Op), "an operand changes, or differs for each row and column")
        assert isinstance(expr, Op)
        for number, arg in enumerate(expr.args):
            yield from operands(arg, certain, is_guarded or (number > 0 and expr.op in LAZY))

    found = dict.fromkeys(e for n in updates for e in operands(n.value, set(certain_loads(n.value)), False))
    of_rows, of_columns = (tuple(e for e in found if each.var in mentioned(e)) for each in (row, column))
    read = Contraction(
        row, column, inner, band[3:], before, after, updates, scalars, held, of_rows, of_columns
    )
    divides = any(
        isinstance(part, Op) and OPERATORS[part.op].traps and is_integer(part, tree) and may_trap(part)
        for node in updates
        for part in subexpressions(node.value)
    )
    require(not (divides and read.follows_row(column)), "a pair outside the triangle could divide by zero")
    return read


def _check_bounds(cursor: Cursor, band: Sequence[Loop], changed: set[str]) -> None:
    row, *others = band
    moving = changed | {each.var for each in others}
    bounds = [end for each in band for end in (each.start, each.stop)]
    names = {storage(cursor.tree, name) for end in bounds for name in mentioned(end)}
    require_none(names & moving, "the bounds read")
    is_plain = not any(may_trap(end) or any(load.index for load in loads(end)) for end in bounds[2:])
    require(is_plain, "the inner bounds may be invalid where the outer loops are empty")
    slopes = [_slopes(row, each) for each in others]
    slanted = [pair for pair in slopes if pair != (0, 0)]
    is_triangle = all(set(pair) <= {-1, 0, 1} and set(pair) != {-1, 1} for pair in slanted)
    require(is_triangle and not slanted[1:] and set(slopes[2:]) <= {(0, 0)}, "the bounds are not triangular")
    settable = changing_names(cursor.tree)
    lengths = [sub(each.stop, each.start) for each in band[3:]]
    require(all(is_size(n) and not mentioned(n) & settable for n in lengths), "a window's size changes")
