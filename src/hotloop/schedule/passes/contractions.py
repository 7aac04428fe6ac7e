"""Gives products with any operators, distances and convolutions packed panels and a block of registers."""

import math
from collections.abc import Callable, Sequence

from hotloop.schedule.action import IllegalError, require
from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.actions.contract import Contract
from hotloop.schedule.actions.fuse import Fuse, same_length
from hotloop.schedule.actions.parallelize import Parallelize
from hotloop.schedule.actions.shift import Shift
from hotloop.schedule.contraction import Contraction, contraction_at
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.draft import Draft
from hotloop.schedule.nests import is_innermost, perfect_nest
from hotloop.schedule.passes.splitting import isolate, reorder
from hotloop.tree.affine import coefficient
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import Expr, Load, Op, is_cast, loads, mentioned
from hotloop.tree.nodes import Assign, Loop
from hotloop.tree.sizes import trips
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import loops, usage, written

_HOT = 0.05
_SHORTEST, _SMALL = 16, 80**3
"""Packing costs more than it saves with a shorter loop, and usually with fewer updates."""
_STEPS, _ROWS = 256, 768


def pack_contractions(draft: Draft) -> None:
    for var in [loop.var for loop in loops(draft.tree.body) if is_innermost(loop)]:
        for fuses in (True, False):
            before = draft.candidate
            with draft.all_or_nothing():
                _contract(draft, find_loop(draft.tree, var), fuses)
            if draft.candidate is not before:
                break


def _contract(draft: Draft, innermost: Cursor, fuses: bool) -> None:
    """Raises IllegalError if it leaves the nest to the other passes."""
    share, values = (
        draft.share(innermost.loop, innermost.around),
        draft.values((*innermost.around, innermost.loop)),
    )
    require(share >= _HOT, "the nest is small")
    path, row, column, reduced = _roles(innermost, lambda loop: trips(loop, values))
    counts = [trips(row, values), trips(column, values), math.prod(trips(each, values) for each in reduced)]
    require(min(counts) >= _SHORTEST, "the nest is small")
    others = [each for each in path if each not in (row, column, *reduced)]
    order = reorder(
        draft, [each.var for each in path], [each.var for each in (*others, row, column, *reduced)]
    )
    own = order[len(others) + 1]
    own = _with_neighbours(draft, own) if fuses else own
    var = isolate(draft, order[len(others)], own)
    # A slice such as `a[i:]` counts its columns from the row.
    for shift in Shift.proposals((inner := find_loop(draft.tree, own)).loop, inner.around, ()):
        if coefficient(inner.loop.stop, var) == -shift.factor:
            draft.apply(shift)
    found = contraction_at(cursor := find_loop(draft.tree, var))
    steps = {each.var for each in (found.inner, *found.window)}
    sides = (found.of_rows, found.of_columns)
    require(all(any(steps & mentioned(e) for e in side) for side in sides), "no operand is shared")
    usual = math.prod(counts) > _SMALL and min(counts) >= 2 * _SHORTEST
    require(draft.pick("contract", (usual, not usual), share, innermost), "plain loops were asked for")

    def pick(what: str, *options: int) -> int:
        return draft.pick(f"contract {what}", options, share * 0.5, innermost)

    threads = draft.target.threads
    outer = [each for each in cursor.around if isinstance(each, Loop) and trips(each, values) >= 4 * threads]
    chunks = 1 if any(draft.allows(Parallelize(each.var)) for each in outer) else threads
    window = math.prod(trips(each, values) for each in found.window)
    draft.apply(Contract(var, chunks, _ROWS, *_sizes(draft, found, window, pick)))


def _roles(innermost: Cursor, length: Callable[[Loop], int]) -> tuple[list[Loop], Loop, Loop, list[Loop]]:
    """The loops that may have to move, and of those the row, the column and the ones that reduce."""
    body, path = innermost.loop.body, [innermost.loop]
    for node in reversed(innermost.around):
        if not isinstance(node, Loop) or node.parallel:
            break
        path.insert(0, node)
    updates = [node for node in body if isinstance(node, Assign) and node.target in loads(node.value)]
    require(updates, "it reduces nothing")
    target = updates[0].target
    read = {load for node in body if isinstance(node, Assign) for load in loads(node.value) if load.index}
    operands = [load for load in read if load.array not in written(body)]
    walked = {name for node in updates for name in mentioned(node.target)}

    def reduces(loop: Loop) -> bool:
        if not target.index:
            return perfect_nest(loop)[-1] is innermost.loop
        return loop.var not in walked and usage((loop,))[1][target.array] == usage(body)[1][target.array]

    reduced = [loop for loop in path if reduces(loop)]
    # What an outer loop leaves in a scalar differs for each of its iterations.
    kept = [
        loop for loop in path if loop not in reduced and (loop.var in walked or _is_private(target, loop))
    ]
    pairs = [(row, column) for row in kept for column in kept if row is not column]
    pairs = [pair for pair in pairs if _are_apart(*pair, operands) and min(map(length, pair)) >= _SHORTEST]
    if not (reduced and pairs):
        raise IllegalError("no two loops share the operands")

    def merit(pair: tuple[Loop, Loop]) -> tuple:
        is_contiguous = bool(target.index) and coefficient(target.index[-1], pair[1].var) == 1
        return is_contiguous, path.index(pair[1]), path.index(pair[0])

    row, column = max(pairs, key=merit)
    return path[min(map(path.index, (row, column, *reduced))) :], row, column, reduced


def _is_private(target: Load, loop: Loop) -> bool:
    return len(target.index) < 2 and loop.var not in mentioned(target)


def _are_apart(row: Loop, column: Loop, operands: Sequence[Load]) -> bool:
    """Whether no operand differs for both, other than through a column that counts from the row."""
    is_slanted = row.var in mentioned(column.stop)
    shared = (load for load in operands if {row.var, column.var} <= mentioned(load))
    return all(is_slanted and any({row.var, column.var} <= mentioned(i) for i in e.index) for e in shared)


def _with_neighbours(draft: Draft, var: str) -> str:
    """Fuses the loops that start and that use a row of results into the column loop."""
    cursor, before = find_loop(draft.tree, var), draft.candidate
    alike = [n.var for n in cursor.siblings if isinstance(n, Loop) and same_length(n, cursor.loop)]
    simple = [each for each in alike if each == var or is_innermost(find_loop(draft.tree, each).loop)]
    at = simple.index(var)
    for later in simple[at + 1 : at + 2]:
        draft.attempt(Fuse(var, later))
    for earlier in simple[:at][-1:]:
        var = earlier if draft.attempt(Fuse(earlier, var)) else var
    if draft.candidate is not before:
        draft.attempt(Clean())
    return var


def _operations(value: Expr, operands: set[Expr]) -> int:
    """Those that are left for the block, once the operands are packed."""
    if value in operands or not isinstance(value, Op):
        return 0
    return (not is_cast(value)) + sum(_operations(arg, operands) for arg in value.args)


def _sizes(
    draft: Draft, found: Contraction, window: int, pick: Callable[..., int]
) -> tuple[int, int, int, int]:
    """Six rows of two vectors leave AVX2 four registers for the operands. The panels fill half of L2."""
    sizes = [itemsize(dtype_of(held, draft.tree)) for held in found.held]
    operands = {*found.of_rows, *found.of_columns}
    is_light = len(sizes) == 1 and _operations(found.updates[0].value, operands) <= 2
    height = pick("height", *((6, 4, 8) if is_light else (4, 6, 2)))
    lanes = max(2 * draft.target.vector_bytes // max(sizes), 2)
    width = pick("width", lanes, 2 * lanes, lanes // 2)
    steps = pick("steps", *(max(each // window, 1) for each in (_STEPS, _STEPS // 2, 2 * _STEPS)))
    packed = window * sum(itemsize(dtype_of(expr, draft.tree)) for expr in found.of_columns)
    columns = width * max(min(draft.target.l2_bytes // 2 // (steps * packed), 1024) // width, 1)
    return pick("columns", columns, 2 * columns, max(columns // 2, width)), steps, height, width
