"""Random stencils keep their results under tiles in time, on grids large enough for several chunks.

HOTLOOP_TEST_STENCILS=5000 has `make release-check` draw that many.
"""

import os
from itertools import count
from random import Random

import pytest

from hotloop.schedule.action import IllegalError
from hotloop.schedule.actions.time_overlap import TimeOverlap
from hotloop.schedule.actions.time_tile import TimeTile
from hotloop.schedule.actions.time_wavefront import TimeWavefront
from hotloop.tree.text import show_tree
from hotloop.tree.verify import verify
from tests.tree.interpreter import assert_close, interpret
from tests.tree.notation import tree_of

STENCILS, BATCH = int(os.environ.get("HOTLOOP_TEST_STENCILS", 80)), 20


def random_stencil(rng, rank):
    """Each axis has N + 4 points, and a sweep leaves out two at each end unless it wraps around."""
    numbers, extents = count(), ["N + 4", "N / 4 + 4"][:rank]

    def near(var, size, wraps):
        shift = rng.choice((0, 0, 1, 1, -1, -1, 2, -2))
        at = f"{var} + {shift}"
        if not wraps:
            return rng.choice((at,) * 30 + ("0", f"{size} - 1 - {var}"))
        end = f"({at} if {at} < {size} else {at} - ({size}))" if shift > 0 else None
        start = f"({at} if {at} >= 0 else {at} + {size})"
        return rng.choice((end or start, f"mod({at}, {size})", f"({at} + {size}) % ({size})"))

    def sweep():
        new, old = rng.choice(("ab", "ba", "ua", "au", "ub", "bu", "aa"))
        variables = [f"i{next(numbers)}" for _ in extents]
        wraps = [rng.random() < 0.15 for _ in extents]
        order = list(range(rank))[:: rng.choice((1, 1, 1, -1))]
        for depth, axis in enumerate(order):
            span = f"0:{extents[axis]}" if wraps[axis] else f"2:{extents[axis]} - 2"
            yield f"{'  ' * depth}for {variables[axis]} in {span}{rng.choice(('',) * 6 + (':2', ':3'))}"
        first, second = (f"{old}[{', '.join(map(near, variables, extents, wraps))}]" for _ in range(2))
        target, indent = f"{new}[{', '.join(variables)}]", "  " * rank
        if (roll := rng.random()) < 0.3:
            yield f"{indent}s = {'s * 0.1 + ' * (roll < 0.03)}{first}"
            first = "s"
        yield f"{indent}{target} = {target} * 0.3 + {first} * c + {second} * 0.2"

    def boundary():
        name, axis, var = rng.choice("ab"), rng.randrange(rank), f"i{next(numbers)}"
        places = ["0", "1", f"{extents[axis]} - 1", f"{extents[axis]} - 2"]
        target, source = (
            f"{name}[{', '.join(at if n == axis else var for n in range(rank))}]"
            for at in rng.sample(places, 2)
        )
        yield from [f"for {var} in 0:{extents[1 - axis]}"] if rank == 2 else []
        yield f"{'  ' * (rank - 1)}{target} = {source} * 0.5 + c"

    def source():
        point = f"a[{', '.join(f'({size}) / 2' for size in extents)}]"
        yield from rng.choice(([f"{point} = {point} + c"], [f"c = {point} * 0.1"], [f"x[n] = {point}"]))

    lines = ["s = 1", "for n in 0:5", "  c = 0.1 * n"]
    for part in (sweep, *rng.choices((sweep, boundary, source), (6, 3, 1), k=rng.randint(0, 3))):
        own = list(part())
        lines += [
            f"  {line}" for line in (["if n != 2", *(f"  {x}" for x in own)] if rng.random() < 0.1 else own)
        ]
    shape = f"[{', '.join(extents)}]"
    return tree_of("\n".join(lines), a=shape, b=shape, u=shape, x="[5]", s="temporary", c="temporary")


@pytest.mark.parametrize(
    "first", [pytest.param(n, marks=[pytest.mark.slow] * (n > 0)) for n in range(0, STENCILS, BATCH)]
)
def test_tiles_in_time_keep_the_results_and_make_no_race(first):
    taken = 0
    for seed in range(first, first + BATCH):
        rng = Random(seed)
        tree = random_stencil(rng, rank := rng.choice((1, 1, 2)))
        steps, chunks, rows, columns = (rng.randint(1, 3) for _ in range(4))
        for action in (
            TimeTile("n", steps, chunks, rows, columns * (rank == 2) * rng.randint(0, 1)),
            TimeWavefront("n", steps, rows),
            TimeOverlap("n", steps, 5 * rows),
        ):
            try:
                verify(tiled := action.apply(tree))
            except IllegalError:
                continue
            print(seed, action, show_tree(tree), sep="\n")
            taken += 1
            for size in (1, 6, 40 if rank == 1 else 17):
                assert_close(interpret(tiled, size), interpret(tree, size))
    assert taken > BATCH / 3
