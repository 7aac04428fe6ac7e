"""Branches that the data decides."""

from collections.abc import Callable
from typing import Any

from hotloop.importers.python.builder import Builder
from hotloop.importers.python.flow import Names
from hotloop.importers.python.frames import Frame, Raised
from hotloop.importers.python.joins import UNSET, Home, Joiner, is_same, layout_of, move, plain
from hotloop.importers.python.jumps import RESULT, RETURNED
from hotloop.tree.expr import Expr, op
from hotloop.tree.nodes import If

_VALUE = ".value"


def branch(b: Builder, frame: Frame, test: Expr, arms: list[Callable[[], Any]], live: Names | None) -> None:
    """Afterwards the `live` variables hold what either arm has left in them. None stands for all."""
    before, meaning = frame.values, b.meaning(test)
    facts, blocks, ends = (meaning, op("not", meaning)), [], {}
    for side, (arm, fact) in enumerate(zip(arms, facts, strict=True)):
        frame.values = dict(before)
        with b.nested(fact) as block:
            blocks.append(block)
            try:
                arm()
                ends[side] = frame.values
            except Raised:
                pass
    frame.values = {}
    if len(ends) == 1:
        # The arm that goes on can follow the check, where its variables stay as they are.
        ((side, frame.values),) = ends.items()
        b.emit(If(op("not", test) if side == 0 else test, tuple(blocks[1 - side])), *blocks[side])
        b.sizes.learn(facts[side])
        return
    homes = _homes(b, frame, ends[0], ends[1], live) if ends else {}
    for side, values in ends.items():
        with b.nested(facts[side], block=blocks[side]):
            for name, others in move(
                b, [(home, values.get(name, UNSET)) for name, home in homes.items()]
            ).items():
                b.twins.pair(name, others)
    b.emit(If(test, *map(tuple, blocks)) if blocks[0] else If(op("not", test), tuple(blocks[1])))
    if not ends:
        raise Raised
    sizes: dict[str, Expr] = {}
    for name, home in homes.items():
        value = home.get(sizes)
        frame.values[name] = value if home.cell == frame.cells.get(name) else plain(b, value)


def _homes(b: Builder, frame: Frame, first: dict, second: dict, live: Names | None) -> dict[str, Home]:
    """The variables that need none are put into the frame."""
    homes, join = {}, Joiner(b, is_loop=False)
    for name in {**first, **second}:
        # What a path leaves in its variables after `return` does not matter, nor does a result before it.
        values = [
            UNSET
            if end.get(RETURNED) is True and not name.startswith(".") and name not in frame.cells
            else end.get(name, _ABSENT)
            for end in (first, second)
        ]
        values = [UNSET if name == RESULT and value is _ABSENT else value for value in values]
        if name in first and name in second and is_same(first[name], second[name]):
            frame.values[name] = first[name]
        elif (live is None or name in live) and all(value is not _ABSENT for value in values):
            homes[name] = Home(b, name, join(*map(layout_of, values)), frame.cells.get(name))
            for end, value in zip((first, second), values, strict=True):
                end[name] = value
    return homes


_ABSENT = object()


def choice(
    b: Builder, frame: Frame, test: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    """The value of a conditional expression."""

    def arm(compute: Callable[[], Any]) -> Callable[[], None]:
        def run() -> None:
            value = compute()
            frame.values[_VALUE] = value

        return run

    branch(b, frame, test, [arm(then), arm(otherwise)], None)
    return frame.values.pop(_VALUE)
