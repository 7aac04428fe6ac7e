"""Rewrites a nest as NumPy would run it: each operator is a nest of its own, which fills a temporary."""

import math

from hotloop.forge.draft import Axis, Draft, nested, point, volume
from hotloop.forge.plan import Block, Buffer, For, Range, Store
from hotloop.tree.expr import ZERO, Const, Expr, Load, Op, mentioned, rewrite

_MOST = 6
"""Temporaries for one statement. The other operators stay together."""


def one_operator_each(draft: Draft, block: Block) -> Block:
    result: Block = ()
    for node in block:
        ranges, body = list[Range](), (node,)
        while len(body) == 1 and isinstance(loop := body[0], For):
            ranges, body = [*ranges, loop.range], loop.body  # type: ignore[assignment]
        space = [
            Axis(each.var, int(each.stop.value.real))
            for each in ranges
            if each.start == ZERO and isinstance(each.stop, Const)
        ]
        if len(body) == 1 and isinstance(store := body[0], Store) and len(space) == len(ranges):
            before, value = _split(draft, sorted(space, key=lambda axis: int(axis.var[1:])), store)
            result += before + nested(ranges, (Store(store.target, value),))
        else:
            result += (node,)
    return result


def _split(draft: Draft, space: list[Axis], store: Store) -> tuple[Block, Expr]:
    """The nests that fill the temporaries, and what is left of the statement's value."""
    nests: list[Block] = []
    stored: dict[Expr, Load] = {}
    largest = math.prod(draft.buffers[0].shape)

    def keep(part: Expr) -> Expr:
        is_value = isinstance(part, Op) and "." in part.op
        if part in stored or not is_value or len(nests) == _MOST or store.target.array in mentioned(part):
            return stored.get(part, part)
        axes = [axis for axis in space if axis.var in mentioned(part)]
        if not axes or volume(axes) > largest:
            return part
        shape = tuple(axis.extent for axis in axes)
        draft.scratch.append(Buffer(draft.fresh("a"), draft.dtype, shape, 0, 0, temporary=True))
        stored[part] = Load(draft.scratch[-1].name, point(axes))
        nests.append(nested(draft.ranges(axes), (Store(stored[part], part),)))
        return stored[part]

    value = store.value
    if isinstance(value, Op):
        value = Op(value.op, tuple(rewrite(argument, keep) for argument in value.args))
    return sum(nests, ()), value
