"""Shapes on which DaCe's transformations have given wrong results. Numbers are those of spcl/dace's reports.

Our schedules for each, and DaCe's passes as an opening, are refused or agree with NumPy.
"""

import time
from contextlib import suppress

import dace
import numpy as np
import pytest

from hotloop.measure.call import call
from hotloop.measure.session import Session
from hotloop.programs.program import Program
from hotloop.schedule.action import IllegalError
from hotloop.schedule.draft import Target
from hotloop.schedule.openings import Opening
from hotloop.schedule.plan import Planner
from hotloop.schedule.sampling import sample_schedules
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space
from tests.tree.interpreter import SIZES, assert_close

N = dace.symbol("N")
Matrix, Vector, Indices = dace.float64[N, N], dace.float64[N], dace.int64[N]
LARGE = 4096
"""The size that the planner assumes, at which it uses threads."""
SHAPES = {}


def shape(openings, reference):
    def register(function):
        SHAPES[function.__name__] = dace.program(function), openings, reference

    return register


def previous_row(a, x, y, at):
    for i in range(1, len(a)):
        a[i, 1:] = 0.5 * a[i - 1, :-1] + x[1:]


@shape("auto_optimize", previous_row)
def reads_a_neighbour_in_the_previous_row(a: Matrix, x: Vector, y: Vector, at: Indices):
    for i in range(1, N):
        for j in range(1, N):
            a[i, j] = 0.5 * a[i - 1, j - 1] + x[j]


def totals(a, x, y, at):
    y[:] = x / np.bincount(at, x)[at]


@shape("auto_optimize", totals)
def reads_totals_after_a_scatter(a: Matrix, x: Vector, y: Vector, at: Indices):
    total = np.zeros((N,), np.float64)
    for i in range(N):
        total[at[i]] += x[i]
    for i in range(N):
        y[i] = x[i] / total[at[i]]


def all_but_the_last(a, x, y, at):
    a[:, :-1] = a[:, 1:] + 1


@shape("simplify; dace(MapFusionVertical)", all_but_the_last)
def inner_maps_of_different_lengths_1445(a: Matrix, x: Vector, y: Vector, at: Indices):
    for i in dace.map[0:N]:
        row = np.empty((N,), np.float64)
        for j in dace.map[0:N]:
            row[j] = a[i, j] + 1
        for j in dace.map[0 : N - 1]:
            a[i, j] = row[j + 1]


def row_sums(a, x, y, at):
    y[:] = (a * (a > 0.8)).sum(axis=1)


@shape("simplify; dace(MapFusionVertical)", row_sums)
def zeroed_then_updated_in_a_nested_sdfg_1280(a: Matrix, x: Vector, y: Vector, at: Indices):
    for i in dace.map[0:N]:
        y[i] = 0
    for i in dace.map[0:N]:
        for j in range(N):
            if a[i, j] > 0.8:
                y[i] = y[i] + a[i, j]


def in_place(a, x, y, at):
    x[:] = (x + 1) * 2
    y[:] = x - y


@shape("simplify", in_place)
def in_place_maps_through_temporaries_1694(a: Matrix, x: Vector, y: Vector, at: Indices):
    for i in dace.map[0:N]:
        scalar = x[i]
        x[i] = scalar + 1
    for i in dace.map[0:N]:
        pair = np.empty((2,), np.float64)
        pair[0] = x[i]
        pair[1] = y[i]
        x[i] = pair[0] * 2
        y[i] = pair[0] * 2 - pair[1]


def first_row(a, x, y, at):
    a[0] = np.arange(len(a))


@shape("simplify; dace(LoopToMap)", first_row)
def fill_with_an_outer_extent_of_one_1372(a: Matrix, x: Vector, y: Vector, at: Indices):
    filled = np.empty((1, N), np.float64)
    for i in range(1):
        for j in range(N):
            filled[i, j] = i + j
    a[0:1, :] = filled


def added(a, x, y, at):
    y += x


@shape("simplify; dace(StripMining); dace(Vectorization)", added)
def strip_mined_then_vectorised_283(a: Matrix, x: Vector, y: Vector, at: Indices):
    for i in dace.map[0:N]:
        with dace.tasklet:
            left << x[i]  # noqa: F821
            right << y[i]  # noqa: F821
            total >> y[i]  # noqa: F821
            total = left + right  # noqa: F821, F841


def shifted_indices(a, x, y, at):
    y[:] = x[[0, *at[:-1]]]


class CarriedSymbol:
    """`k = 0; for i in range(N): y[i] = x[k]; k = at[i]`, with `k` a symbol, which the frontend avoids."""

    @staticmethod
    def to_sdfg(simplify):
        sdfg = dace.SDFG("carried")
        sdfg.add_symbol("k", dace.int64)
        for name, kind in {"a": Matrix, "x": Vector, "y": Vector, "at": Indices}.items():
            sdfg.add_array(name, kind.shape, kind.dtype)
        start = sdfg.add_state(is_start_block=True)
        sdfg.add_node(loop := dace.sdfg.state.LoopRegion("loop", "i < N", "i", "i = 0", "i = i + 1"))
        sdfg.add_edge(start, loop, dace.InterstateEdge(assignments={"k": "0"}))
        state = loop.add_state(is_start_block=True)
        state.add_nedge(state.add_read("x"), state.add_write("y"), dace.Memlet("x[k] -> [i]"))
        loop.add_state_after(state, assignments={"k": "at[i]"})
        return sdfg


SHAPES["a_carried_symbol_2383"] = CarriedSymbol, "dace(LoopToMap)", shifted_indices


def offset(a, x, y, at):
    y[:-1] = x[1:] * 2 + 1


@shape("simplify; dace(MapFusionVertical)", offset)
def consumer_reads_at_an_offset_1629(a: Matrix, x: Vector, y: Vector, at: Indices):
    doubled = np.empty((N,), np.float64)
    for i in dace.map[0:N]:
        doubled[i] = x[i] * 2
    for i in dace.map[0 : N - 1]:
        y[i] = doubled[i + 1] + 1


def inputs(size):
    rng = np.random.default_rng(size)
    floats = {name: rng.uniform(0.5, 1.5, [size] * rank) for name, rank in (("a", 2), ("x", 1), ("y", 1))}
    return floats | {"at": rng.integers(0, size, size)}


def program_of(name, size):
    return Program(name, SHAPES[name][0].to_sdfg(simplify=False), {"N": size}, lambda _: inputs(size))


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.slow
def test_refused_or_right(name, build_sdfgs):
    _, openings, reference = SHAPES[name]
    space = Space(program_of(name, LARGE))
    ours = [Planner(space.root, Target({"N": LARGE}, 2)).plan({}).candidate, *sample_schedules(space, 3, 0)]
    with suppress(IllegalError):
        ours.append(space.opened(*Schedule.parse(openings).openings))
    for candidate, binary in zip(ours, build_sdfgs([each.sdfg() for each in ours]), strict=True):
        print(candidate.schedule)
        for size in (*SIZES, 131):
            reference(**(expected := inputs(size)))
            assert_close(call(binary, inputs(size), {"N": size}), expected)


def test_a_result_that_is_far_off_is_never_timed_1128(build_sdfgs):
    program = program_of("strip_mined_then_vectorised_283", 64)
    wrong = Space(program).root.sdfg()
    (tasklet,) = (node for node, _ in wrong.all_nodes_recursive() if isinstance(node, dace.nodes.Tasklet))
    tasklet.code = dace.properties.CodeBlock("total = left + right + 1e21")
    reference, binary = build_sdfgs([program.sdfg, wrong])
    with Session(program, reference, 1) as session:
        measurement = session.measure(binary)
    assert (measurement.status, measurement.repeats) == ("wrong", 0)


def test_a_pass_that_never_ends_is_refused_1432_2193():
    class Endless(Opening):
        name = "endless"

        def run(self, sdfg):
            for _ in range(6000):
                # DaCe's pattern matcher swallows exceptions in the same way.
                with suppress(Exception):
                    time.sleep(0.01)

    with pytest.raises(IllegalError, match=r"endless: it took more than 0\.05 s"):
        Space(program_of("a_carried_symbol_2383", 4), opening_seconds=0.05).opened(Endless())
