import math
from dataclasses import astuple, replace

import numpy as np
import pytest

from hotloop.costmodel import features as features_module
from hotloop.costmodel.baselines import estimate
from hotloop.costmodel.estimate import CAUSES
from hotloop.costmodel.features import Featuriser, feature_names
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.memory import Memory
from hotloop.costmodel.position import IRREGULAR, Position
from hotloop.measure.calibration import Calibration
from hotloop.programs.suite import open_suite
from hotloop.schedule.sampling import sample_schedules
from hotloop.schedule.space import Space
from hotloop.tree.expr import parse
from hotloop.tree.nodes import Call, If, Let, Loop, Operand, While
from tests.costmodel.conftest import featurise
from tests.tree.notation import tree_of


def inside(*loops, size):
    at = Position.start({"N": size})
    for variable, start, stop, step in loops:
        at = at.enter(Loop(variable, parse(start), parse(stop), (), step), threads=2)
    return at


I, J, K = ((variable, "0", "N", 1) for variable in "ijk")  # noqa: E741


@pytest.mark.parametrize(
    ("loops", "runs"),
    [
        ([I, J], 40 * 40),
        ([I, ("j", "0", "i", 1)], 40 * 40 / 2),
        ([("t", "0", "N", 32), ("i", "t", "min(t + 32, N)", 1)], 40),
        ([("i", "N - 1", "-1", -2)], 20),
    ],
)
def test_counts_runs_of_triangles_and_partial_tiles(loops, runs):
    assert inside(*loops, size=40).runs == pytest.approx(runs, rel=0.03)


def test_strides_follow_tiles_symbols_and_index_arrays(make):
    at = inside(("t", "0", "N", 10), ("i", "t", "t + 10", 1), J, size=100)
    at = at.after(Let("next", parse("j + 1"))).after(Let("found", parse("index[j]")))
    memory = Memory(make.tree(), {"N": 100})
    assert memory.touch(parse("A[i, next]"), False, at).strides == (8000, 800, 8)
    assert memory.touch(parse("A[N - 1 - j, i]"), False, at).strides == (80, 8, -800)
    assert memory.touch(parse("A[i, found]"), False, at).strides == (8000, 800, IRREGULAR)


def l1_misses(make, loops, *loads, size=2048):
    at, memory = inside(*loops, size=size), Memory(make.tree(), {"N": size})
    accesses = [memory.touch(parse(load), False, at) for load in loads]
    return sum(
        memory.misses(access, at, [2**15], memory.iteration_bytes(memory.program))[0] for access in accesses
    )


def test_misses_know_order_tiles_stencils_and_size(make):
    tiled = [("a", "0", "N", 32), ("b", "0", "N", 32), ("i", "a", "a + 32", 1), ("j", "b", "b + 32", 1)]
    assert l1_misses(make, [I, J], "A[i, j]") == pytest.approx(1 / 8)
    assert l1_misses(make, [I, J], "A[j, i]") == pytest.approx(1)
    assert l1_misses(make, tiled, "A[j, i]") == pytest.approx(1 / 8)
    assert l1_misses(make, [I, J], "A[i, j]", "A[i - 1, j]", "A[i, j + 1]") == pytest.approx(1 / 8)
    assert l1_misses(make, [I, J], "A[j, i]", size=32) == 0


def innermost(body, *names, hardware=None, size=100):
    lines = "".join(f"\n    {line}" for line in body)
    features = featurise(
        tree_of(f"for i in 0:N\n  for j in 0:N{lines}"), {"N": size}, hardware or Hardware(2)
    )
    return [features.loops[-1, feature_names()["loops"].index(name)] for name in names]


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        (["A[i, j] = A[i, j] + B[i, j]"], (False, False, True)),
        (["x[i] = x[i] + B[i, j]"], (True, False, False)),
        (["t = s + B[i, j]", "s = t"], (True, False, False)),
        (["t = B[i, j]", "A[i, j] = t"], (False, False, True)),
        (["x[j] = x[j - 1] + B[i, j]"], (False, True, False)),
        (["A[i, j] = A[i - 1, j] * 2.0"], (False, False, True)),
        (["A[i, j] = exp(B[i, j])"], (False, False, False)),
    ],
)
def test_finds_reductions_and_recurrences(body, flags):
    assert tuple(map(bool, innermost(body, "reduction", "recurrence", "vectorised"))) == flags


def test_work_that_the_compiler_merges_or_hoists_counts_once_or_never():
    names = ("multiply", "divide", "reads_next")
    once = innermost(["A[i, j] = B[i, j] * B[i, j] + x[i]"], *names)
    assert (
        innermost(["A[i, j] = B[i, j] * B[i, j] + x[i] / y[i]", "C[i, j] = B[i, j] * B[i, j]"], *names)
        == once
    )


def test_misses_follow_the_machines_caches():
    def misses(l2_bytes):
        return innermost(
            ["A[i, j] = B[i, j]"], "misses_l2", hardware=Hardware(2, l2_bytes=l2_bytes), size=256
        )[0]

    assert misses(2**19) > 0 == misses(2**21)


def product(implementation):
    shape = (parse("N"), parse("N"))
    operands = tuple(Operand(name, parse(f"{name}[_d0, _d1]"), shape, name == "C") for name in "ABC")
    return Call("MatMul", operands, None, implementation=implementation)


def test_the_estimate_ranks_the_usual_choices(make):
    def faster(first, second, size):
        times = estimate([featurise(make.tree(*body), {"N": size}, Hardware(2)) for body in (first, second)])
        return times[0] < times[1] - 0.1

    copy = "A[i, j] = B[i, j]"
    serial, parallel = make.nest("ij", copy), make.nest("ij", copy, parallel=True)
    unfused = [make.nest("ij", "T[i, j] = B[i, j]"), make.nest("ij", "A[i, j] = T[i, j]")]
    assert faster([serial], [make.nest("ji", copy)], 2000)
    assert faster([parallel], [serial], 2000)
    assert faster([serial], [parallel], 10)
    assert faster([parallel], [make.nest("i", make.nest("j", copy, parallel=True))], 500)
    assert faster([serial], unfused, 2000)
    assert faster([product("OpenBLAS")], [product("pure")], 500)


def test_every_kind_of_node_gives_plain_finite_numbers(make, either):
    branch = If(
        parse("x[i] > 0"), (make.assign("x[index[i]] = x[index[i]] + 1", atomic=True),), (product(None),)
    )
    sparse = Loop("k", parse("index[i]"), parse("index[i + 1]"), (make.assign("x[i] = x[k // 2] ** 2"),))
    empty = replace(make.nest("j", "x[j] = 0"), stop=parse("0"))
    tree = make.tree(While(parse("x[0] < 1"), (make.nest("i", Let("m", parse("i")), branch, sparse, empty),)))
    assert all(np.isfinite(table).all() for table in astuple(featurise(tree, {"N": 64}, Hardware(2))))
    assert all(map(math.isfinite, either.predict([tree, make.tree()], {}, Hardware(2))))


def test_kept_nests_give_the_features_of_a_fresh_start():
    program = open_suite(None).load("layer_norm", "S")
    trees = [each.tree for each in sample_schedules(Space(program), 12, seed=0)]
    keeping = Featuriser(program.sizes(), Hardware(2))
    for tree in trees:
        np.testing.assert_equal(
            astuple(keeping(tree)), astuple(featurise(tree, program.sizes(), Hardware(2)))
        )


def test_only_a_changed_nest_is_analysed_again(make, monkeypatch):
    analysed, collect = [], features_module.collect
    monkeypatch.setattr(
        features_module, "collect", lambda body, *rest: analysed.append(body) or collect(body, *rest)
    )
    first, keeping = make.nest("ij", "A[i, j] = B[i, j]"), Featuriser({"N": 99}, Hardware(2))
    feature_names(), analysed.clear()
    seconds = [make.nest(order, "C[i, j] = A[i, j]") for order in ("ij", "ji")]
    nests = [keeping(make.tree(first, second)).nests.tolist() for second in seconds]
    assert analysed == [(first,), (seconds[0],), (seconds[1],)]
    assert nests == [[-1, 0, 0, 1, 1]] * 2


@pytest.mark.parametrize(
    ("slower", "cause"),
    [
        ({"vector_gflops": 25}, "arithmetic"),
        ({"threaded_memory_gbs": 22.5}, "l3"),
        ({"l2_gbs": 80}, "l1"),
        ({"fork_ns": 3000}, "threads"),
    ],
)
def test_the_estimate_follows_the_calibration(make, slower, cause):
    tree = make.tree(make.nest("ij", "A[i, j] = B[i, j] * 2", parallel=True))
    usual, other = (
        featurise(tree, {"N": 4000}, Hardware(2, speeds=Calibration(**speeds))).seconds.sum(axis=0)
        for speeds in ({}, slower)
    )
    assert (
        other[CAUSES.index(cause)] == pytest.approx(2 * usual[CAUSES.index(cause)])
        and usual[CAUSES.index(cause)]
    )
    assert other[CAUSES.index("access")] == usual[CAUSES.index("access")]
