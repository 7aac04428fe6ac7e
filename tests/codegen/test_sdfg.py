"""Emitted trees compute what the interpreter does, also after they are lifted and emitted once more."""

import platform
import subprocess
from dataclasses import replace
from pathlib import Path

import dace
import numpy as np
import pytest
from dace import SDFG

from hotloop.codegen.sdfg import emit
from hotloop.importers.sdfg import lift
from hotloop.measure.call import call
from hotloop.search.kernels import built_kernel
from hotloop.tree.expr import Const
from hotloop.tree.nodes import Array, Call
from hotloop.tree.walk import loops, walk
from tests.schedule.checks import assert_same_when_built
from tests.tree.interpreter import SIZES, assert_close, inputs_for, interpret
from tests.tree.notation import tree_of

INDEX = "int64[N]"
TREES = {
    "infinities and NaN": tree_of("""
        for i in 0:N
          a[i] = min(a[i], inf) + max(b[i], -inf)
          c[i] = nan
          if b[i] < inf
            b[i] = 1 if c[i] != c[i] else 2
          c[i] = 3
        """),
    "casts on edges": tree_of("""
        let k = int64(a[0] * 2) % N
        for i in 0:min(int64(a[k] * 4), N)
          if int32(a[i] * 2) == 1 or float32(b[i]) > 1
            b[i] = i + k
        let n = 0
        while n < N and int64(a[n] * 2) < 3
          let n = n + (int64(a[n]) + 1 if n < N else 1)
          c[0] = c[0] + n
        """),
    "division in an index that data decides": tree_of("""
        for i in 0:N
          b[i] = a[at[i] / 2, at[i] % 2] + 10 * a[(at[i] + i) / 2, i / 2] + 100 * c[at[at[i] / 3] / 2 * 2]
        """, at=INDEX),
    "dimensions of size 1 and an index that data decides": tree_of("""
        for i in 0:N
          b[i] = a[0, at[i]] + c[at[i], 0, at[i] / 2] + d[at[i] / N, i] + e[at[i] / N]
        """, at=INDEX, a="[1, N]", c="[N, 1, N]", d="[1, N]", e="[1]"),
    "guards before an index": tree_of("""
        for i in 0:N
          b[i] = a[i / at[i]] if at[i] > 0 else -1
          c[i] = at[i] == 0 or a[i % at[i]] > 1
        """, at=INDEX),
    "stores and bounds that data decides": tree_of("""
        for i in 0:N
          for j in at[i]:N
            a[at[j]] = a[at[j]] + b[j]
        """, at=INDEX),
    "steps, remainders and empty ranges": tree_of("""
        for i in N - 1:-1:-2
          a[i] = i
        map j in N - (N - 3) % 4:N
          b[j] = j
        for k in N - (N - 3) % 4:N
          c[k] = k
        map m in N - 1:1:-3
          d[m] = m
        map n in 0:(N - 3) / 2 + 1
          e[n] = n
        """),
    "private data and atomic updates": tree_of("""
        map i in 0:N private(t, s, k)
          let k = at[i]
          s = 0
          for j in 0:N
            t[j] = a[i, j] * 2
          for m in 0:N
            s = s + t[N - 1 - m] * m
          atomic b[k] = b[k] + s
          atomic c[0] = max(c[0], s)
        """, t="temporary [N]", at=INDEX),
    "an alias": tree_of("""
        map i in 0:N * N
          flat[i] = flat[i] + i
        if flat[0] > 1
          a[0, 0] = 0
        """, a="[N, N]", flat="alias of a [N * N]"),
    "a temporary of changing size": tree_of("""
        for i in 0:N
          for j in 0:i + 1
            t[j] = a[j] * i
          for k in 0:i + 1
            b[i] = b[i] + t[i - k] * k
        """, t="temporary [i + 1]"),
}  # fmt: skip


@pytest.fixture(scope="module")
def binaries(build_sdfgs):
    first = [emit(tree) for tree in TREES.values()]
    built = build_sdfgs([*first, *(emit(lift(sdfg)) for sdfg in first)])
    return {name: built[n :: len(TREES)] for n, name in enumerate(TREES)}


@pytest.mark.parametrize("name", TREES)
def test_computes_what_the_tree_means(name, binaries):
    for size in SIZES:
        for binary in binaries[name]:
            assert_close(
                call(binary, inputs_for(TREES[name], size), {"N": size}), interpret(TREES[name], size)
            )


@pytest.mark.parametrize("name", TREES)
def test_lifts_again_as_loops_and_statements(name):
    sdfg = emit(TREES[name])
    assert sdfg.free_symbols == {"N"}
    assert not any(isinstance(node, Call) for node, _ in walk(lift(sdfg).body))


def test_a_table_of_bools_survives_saving(run_sdfg):
    tree = tree_of("map i in 0:3\n  a[i] = 5 if mask[i] else 7", a="[3]", mask="bool[3]")
    mask = Array("bool", (Const(3),), "constant", value=np.array([True, False, True]))
    saved = SDFG.from_json(emit(replace(tree, arrays={**tree.arrays, "mask": mask})).to_json())
    assert run_sdfg(emit(lift(saved)), {"a": np.zeros(3)})["a"].tolist() == [5, 7, 5]


def test_symbols_keep_their_values_when_the_sdfg_is_saved(build_sdfgs):
    tree = tree_of("""
        for i in 0:N
          let k = 2 * (i / 4) + (i - 3) % 2
          let m = x[i - 1] * 3 if i > 0 else 7 / 2
          y[i] = k + 100 * m
          z[2 * (i / 4)] = i
        """)
    assert_same_when_built(build_sdfgs, tree, tree)


def test_a_map_over_many_arrays_gets_an_inner_loop(build_sdfgs):
    tree = tree_of("""
        map i in 1:N private(t)
          t = a[i] + b[i - 1]
          x[i] = t * c[i]
          y[i] = t + d[i]
          z[i] = t - a[i - 1]
          atomic total[0] = total[0] + t
        """)
    sdfg = emit(tree)
    (outer,) = (loop for loop in loops(lift(sdfg).body) if loop.parallel)
    assert outer.step > 1 and loops(outer.body)
    (binary,) = build_sdfgs([sdfg], saved=True)
    for size in (1, 2, outer.step + 1, 2 * outer.step + 3):
        assert_close(call(binary, inputs_for(tree, size), {"N": size}), interpret(tree, size))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The fault is in GCC's code for x86-64.")
def test_an_sdfg_has_no_gather_instruction_that_gcc_could_give_a_wrong_mask(tmp_path):
    tree = tree_of("for i in 0:N\n  y[i] = max(x[at[i]], 2)", at=INDEX)

    def assembly(sdfg):
        (path := tmp_path / "a.cpp").write_text(sdfg.generate_code()[0].clean_code)
        (tmp_path / "hash.h").write_text("")
        include = Path(dace.__file__).parent / "runtime" / "include"
        flags = "-std=c++20", "-O3", "-march=haswell", "-fopenmp", f"-I{include}", "-S", "-o-"
        path.write_text(path.read_text().replace("../../include/hash.h", "hash.h"))
        return subprocess.run(["g++", *flags, path], capture_output=True, text=True, check=True).stdout

    guarded = emit(tree)
    assert "vgather" not in assembly(guarded)
    code = guarded.global_code["frame"]
    code.code = code.as_string.replace('#pragma GCC target("tune=generic")', "")
    assert "vgather" in assembly(guarded)


@pytest.mark.parametrize(
    "body",
    [
        "y[i, 0] = x[i, 0] * w[i, 0] - z[i, 0]\n  y[i, 1] = x[i, 1] * w[i, 1] + z[i, 1]",
        "a = x[i, 0] * w[i, 0]\n  b = x[i, 1] * w[i, 1]\n  y[i, 0] = -z[i, 0] + a\n  y[i, 1] = b + z[i, 1]",
    ],
    ids=["in place", "through scalars"],
)
def test_products_are_rounded_where_sums_and_differences_alternate(build_sdfgs, body):
    tree = tree_of(f"for i in 0:64\n  {body}", **dict.fromkeys("wxyz", "float64[64, 2]"))
    x, w = np.random.default_rng(0).normal(size=(2, 64, 2))
    for binary in (*build_sdfgs([emit(tree)], saved=True), built_kernel(tree, None, [], 60).binary):
        assert not call(binary, {"x": x, "w": w, "z": x * w * [1, -1], "y": x})["y"].any()
    assert not any(isinstance(node, Call) for node, _ in walk(lift(emit(tree)).body))
