"""DaCe programs, as written and simplified, lift and are emitted again. NumPy says what they compute."""

import copy
from types import FunctionType

import dace
import numpy as np
import pytest

from hotloop.codegen.sdfg import emit
from hotloop.importers.sdfg import lift
from hotloop.measure.call import call
from hotloop.tree.nodes import Call
from hotloop.tree.text import show_tree
from hotloop.tree.walk import walk
from tests.tree.interpreter import SIZES, assert_close
from tests.tree.notation import tidy

N = dace.symbol("N")
Matrix, Vector = dace.float64[N, N], dace.float64[N]


def branches(a: Matrix, x: Vector):
    for i in range(N - 1, -1, -1):
        if x[i] > 1.2:
            a[i, 0] = 1
        elif x[i] > 0.8:
            a[0, i] += a[i, 0]
        else:
            x[i] = -x[i]
    while x[0] < 10:
        x[0] = abs(x[0]) * 2


def jumps(a: Matrix, x: Vector):
    for i in range(N):
        for j in range(N):
            if a[i, j] > 1.3:
                break
            if a[i, j] < 0.8:
                continue
            x[i] += a[i, j]
        if i == 5:
            return
        x[i] *= 2


def views(a: Matrix, x: Vector):
    row = a[N - 1]
    row += x
    flat = np.reshape(a, (N * N,))
    flat[0:N] = flat[0:N] * 2
    x[:] = a[:, 0]
    a[1:, :] = a[1:, :] + x


def conflicts(a: Matrix, x: Vector):
    for i, j in dace.map[0:N, 0:N]:
        x[j] += a[i, j]


def libraries(a: Matrix, x: Vector):
    y = a @ x
    a[:] = a @ a.T
    x[:] = np.sum(a, axis=0) + np.dot(y, a[:, 0])


def growing(a: Matrix, x: Vector):
    for i in range(1, N):
        x[i] = np.sum(a[i, :i] * x[:i])


PROGRAMS = (branches, jumps, views, conflicts, libraries, growing)


def inputs(size):
    rng = np.random.default_rng(size)
    return {"a": rng.uniform(0.5, 1.5, (size, size)), "x": rng.uniform(0.5, 1.5, size)}


def kinds(tree):
    return {node.kind for node, _ in walk(tree.body) if isinstance(node, Call)}


@pytest.mark.parametrize("function", PROGRAMS)
def test_round_trip(function, build_sdfgs):
    written = dace.program(function).to_sdfg(simplify=False)
    simplified = copy.deepcopy(written)
    simplified.simplify()
    trees = [lift(written), lift(simplified)]
    assert not (kinds(trees[0]) | kinds(trees[1])) & {"SDFG", "NestedSDFG"}
    for binary in build_sdfgs([emit(tree) for tree in trees]):
        for size in SIZES:
            expected = inputs(size)
            if function is conflicts:
                expected["x"] += expected["a"].sum(axis=0)
            else:
                FunctionType(function.__code__, globals() | {"N": size})(**expected)
            assert_close(call(binary, inputs(size), {"N": size}), expected)


def test_a_map_with_conflict_resolution_reads_as_atomic():
    assert show_tree(lift(dace.program(conflicts).to_sdfg())) == tidy("""
        map i0 in 0:N private(a_index)
          for i1 in 0:N
            a_index = a[i0, i1]
            atomic x[i1] = x[i1] + a_index
        """)


def doubling(sdfg, state, language=dace.Language.Python):
    code = "y = 2 * v" + ";" * (language == dace.Language.CPP)
    ends = {"v": dace.Memlet("x[i]")}, code, {"y": dace.Memlet("x[i]")}
    if "x" not in sdfg.arrays:
        sdfg.add_array("x", [N], dace.float64)
    state.add_mapped_tasklet("double", {"i": "0:N"}, *ends, language=language, external_edges=True)


def test_a_cpp_tasklet_stays_whole(run_sdfg):
    sdfg = dace.SDFG("foreign")
    doubling(sdfg, sdfg.add_state(), dace.Language.CPP)
    tree = lift(sdfg)
    assert kinds(tree) == {"Tasklet"}
    assert run_sdfg(emit(tree), {"x": np.arange(3.0)}, {"N": 3})["x"].tolist() == [0, 2, 4]


def test_a_program_with_side_effects_is_one_opaque_node(run_sdfg):
    sdfg = dace.SDFG("effects")
    doubling(sdfg, state := sdfg.add_state())
    state.add_tasklet("effect", {}, {}, "(void)0;", dace.Language.CPP, side_effects=True)
    tree = lift(sdfg)
    assert tree.is_opaque
    assert run_sdfg(emit(tree), {"x": np.arange(3.0)}, {"N": 3})["x"].tolist() == [0, 2, 4]


@pytest.mark.parametrize("has_start", [False, True])
def test_several_first_states_are_not_dropped(has_start):
    sdfg = dace.SDFG("forked")
    doubling(sdfg, sdfg.add_state(is_start_block=has_start))
    doubling(sdfg, sdfg.add_state())
    assert lift(sdfg).is_opaque


def test_a_loop_on_edges_is_raised(run_sdfg):
    sdfg = dace.SDFG("edges")
    first, guard, body, last = (sdfg.add_state(is_start_block=n == 0) for n in range(4))
    doubling(sdfg, body)
    sdfg.add_edge(first, guard, dace.InterstateEdge(assignments={"t": "0"}))
    sdfg.add_edge(guard, body, dace.InterstateEdge("t < 3"))
    sdfg.add_edge(body, guard, dace.InterstateEdge(assignments={"t": "t + 1"}))
    sdfg.add_edge(guard, last, dace.InterstateEdge("not (t < 3)"))
    tree = lift(sdfg)
    assert not tree.is_opaque
    assert run_sdfg(emit(tree), {"x": np.arange(3.0)}, {"N": 3})["x"].tolist() == [0, 8, 16]
