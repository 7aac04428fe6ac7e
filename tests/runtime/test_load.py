import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import dace
import numpy as np
import pytest

import hotloop
from hotloop.codegen.c import write_version
from hotloop.importers.mlir.convert import mlir_to_sdfg
from hotloop.programs.load import load_program
from hotloop.schedule.schedule import Schedule
from hotloop.search.replay import replay

N, M = dace.symbol("N"), dace.symbol("M")
WEIGHTS = np.array([1.0, 2.0, 3.0])
rng = np.random.default_rng(0)


@dace.program
def blend(x: dace.float64[N, M], out: dace.float64[N, M], at: dace.int64[N], scale: dace.float64 = 0.5):
    out[:] = x * scale + WEIGHTS[1] + x[0]
    picked = np.empty((N,), np.float64)
    for i in range(N):
        picked[i] = x[at[i], 2]
    return np.sum(out, axis=0), picked


@dace.program
def untyped(x, order: dace.compiletime, shift=1.0):
    return x**order + shift


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mes résultats")
    options = {"mode": "model", "max_candidates": 1, "threads": 2, "progress": False}
    return hotloop.tune(blend, folder, symbols={"N": 30, "M": 20}, **options), hotloop.load(folder), folder


def applied(folder, *program):
    text = replay(load_program(*program), Schedule.parse("simplify"), Path("s.json"), 1).text
    (folder / "tuned.sdfg").write_text(text)
    return hotloop.load(folder)


def arguments(rows=30, columns=20):
    return rng.random((rows, columns)), np.zeros((rows, columns)), rng.integers(0, rows, rows)


def in_numpy(x, out, at, scale=0.5):
    out[:] = x * scale + WEIGHTS[1] + x[0]
    return out.sum(axis=0), x[at, 2]


def assert_agrees(function, x, out, at, **keywords):
    wanted = np.zeros(out.shape)
    results = in_numpy(np.array(x, float), wanted, at, **keywords)
    for found, right in zip((*function(x, out, at, **keywords), out), (*results, wanted), strict=True):
        np.testing.assert_allclose(found, right, rtol=1e-13)


def test_it_is_called_like_the_original(tuned):
    for function in tuned[:2]:
        assert_agrees(function, *arguments())
        assert_agrees(function, *arguments(7, 3), scale=2)
    assert_agrees(pickle.loads(pickle.dumps(tuned[0])), *arguments())


@pytest.mark.parametrize(
    "stored",
    [np.asfortranarray, lambda a: np.repeat(a, 2, 1)[:, ::2], lambda a: a[::-1], lambda a: a.astype(">f8")],
)
def test_any_layout_gives_the_same(tuned, stored):
    x, out, at = arguments()
    assert_agrees(tuned[1], stored(x), stored(out), at)


def test_overlap_is_right_or_refused(tuned):
    x, _, at = arguments()
    wanted = x.copy()
    in_numpy(wanted, wanted, at)
    tuned[1](x, x, at)
    np.testing.assert_allclose(x, wanted)
    with pytest.raises(hotloop.HotloopError, match="`out` and `x` overlap"):
        tuned[1](x[::-1], x, at)


def test_calls_from_several_threads(tuned):
    cases = [arguments(30 - n % 2) for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda case: assert_agrees(tuned[1], *case), cases))


def test_a_result_reads_the_global_array_as_it_is_now(tuned):
    x, out, at = arguments()
    WEIGHTS[1] = 7
    try:
        assert_agrees(tuned[0], x, out, at)
    finally:
        WEIGHTS[1] = 2


X, OUT, AT = arguments()
BAD = {
    "`x` is float32, but the program takes float64": ((X.astype(np.float32), OUT, AT), {}),
    r"`x` has shape \(30, 20\).*N=30|`at` has shape \(30,\).*N=29": ((X, OUT, AT), {"N": 29}),
    r"`x` has shape \(30, 19\)": ((X[:, 1:], OUT, AT), {}),
    r"`x` has shape \(600,\)": ((X.ravel(), OUT, AT), {}),
    "missing a required argument: 'at'": ((X, OUT), {}),
    "unexpected keyword argument 'scal'": ((X, OUT, AT), {"scal": 1}),
    "`scale` is not numeric": ((X, OUT, AT, "big"), {}),
    "it writes to `out`": ((X, np.broadcast_to(0.0, (30, 20)), AT), {}),
    "masked array": ((np.ma.array(X), OUT, AT), {}),
    "`at` holds -1, and must index an axis of `x` from 0 to 29": ((X, OUT, AT * 0 - 1), {}),
    "an access to `x` is out of bounds at M=2": (arguments(30, 2), {}),
    "is empty": (arguments(3, 0), {}),
}


@pytest.mark.parametrize("message", BAD)
def test_other_input_is_named(tuned, message):
    with pytest.raises(hotloop.HotloopError, match=message):
        tuned[1](*BAD[message][0], **BAD[message][1])


@pytest.mark.slow
def test_an_unannotated_function_keeps_its_shapes_and_constants(tmp_path):
    x = rng.random((4, 5))
    function = applied(tmp_path, untyped, None, {"x": x, "order": 3})
    np.testing.assert_allclose(function(x, 3), x**3 + 1)
    np.testing.assert_allclose(function(x, 3, shift=2.5), x**3 + 2.5)
    for args, message in {(2,): "`order` was built in as 3", (): "missing"}.items():
        with pytest.raises(hotloop.HotloopError, match=message):
            function(x, *args)
    with pytest.raises(hotloop.HotloopError, match=r"`x` has shape \(5, 4\)"):
        function(x.T, 3)


TOTAL = np.zeros(1)


@dace.program
def mixed(a: dace.float64[N, N], n: dace.int64[N], k: dace.int64, by: dace.float32):
    TOTAL[0] += by * WEIGHTS[0]
    for i in range(N - k):
        a[i, 0] = a[i + k, 0]
    return a @ a, 7 // n


@pytest.mark.slow
def test_products_globals_offsets_and_divisors(tmp_path):
    values = {"a": np.eye(40), "n": np.arange(1, 41), "k": 1, "by": 2}
    hotloop.tune(mixed, tmp_path, inputs=values, mode="model", max_candidates=1, progress=False)
    function, total, a, n = hotloop.load(tmp_path), np.zeros(1), rng.random((3, 3)), np.array([1, 2, 3])
    product, quotients = function(a, n, 1, 0.5, TOTAL=total, WEIGHTS=np.full(3, 8.0))
    np.testing.assert_allclose(product, a @ a)
    assert (total.tolist(), quotients.tolist()) == ([4], [7, 3, 2])
    for message, (args, keywords) in {
        "missing a required.* 'TOTAL'": ((a, n, 1, 0.5), {}),
        "an access to `a` is out of bounds at k=-1": ((a, n, -1, 0.5), {"TOTAL": total}),
        "`n` holds 0": ((a, n - 1, 1, 0.5), {"TOTAL": total}),
    }.items():
        with pytest.raises(hotloop.HotloopError, match=message):
            function(*args, **keywords)


@pytest.mark.slow
def test_mlir_sizes_must_fit_together(tmp_path):
    text = """func.func @add(%a: memref<?xf32>, %b: memref<?xf32>) {
      linalg.copy ins(%a : memref<?xf32>) outs(%b : memref<?xf32>)
      return
    }"""
    function = applied(tmp_path, mlir_to_sdfg(text, "add.mlir"), {"arg0_d0": 9, "arg1_d0": 9})
    a, b = np.float32([[2] * 4, [0] * 4])
    assert function(a, b) is None and b.tolist() == [2] * 4
    with pytest.raises(hotloop.HotloopError, match="an access to `arg1` is out of bounds"):
        function(a, b[:3])


def test_files_without_an_interface_or_with_a_newer_one(tuned, tmp_path):
    document = json.loads((tuned[2] / "tuned.sdfg").read_text())
    (file := tmp_path / "tuned.sdfg").write_text(json.dumps(document | {"hotloop": {"version": 99}}))
    with pytest.raises(hotloop.HotloopError, match=r"tuned\.sdfg: format version 99"):
        hotloop.load(tmp_path)
    with pytest.raises(hotloop.HotloopError, match="no such file"):
        hotloop.load(tmp_path / "nowhere")

    @dace.program
    def add(a: dace.float64[N], b: dace.float64[N]):
        b += a

    add.to_sdfg().save(str(file))
    function, b = hotloop.load(file), np.ones(5)
    function(np.ones(4), b[1:])
    assert b.tolist() == [1, 2, 2, 2, 2]
    with pytest.raises(hotloop.HotloopError, match="overlap"):
        function(b[:4], b[1:])


@pytest.mark.slow
def test_apply_checks_the_version_for_the_sizes_in_its_schedule(monkeypatch):
    def wrong(tree, given, spare, sizes=None, **options):
        return write_version(replace(tree, body=()) if sizes else tree, given, spare, sizes=sizes, **options)

    @dace.program
    def halve(x: dace.float64[N]):
        x *= 0.5

    monkeypatch.setattr("hotloop.codegen.c.kernel.write_version", wrong)
    applied = replay(load_program(halve, {"N": 9}), Schedule.parse("specialize(N, 77)"), Path("s.json"), 1)
    assert applied.outcome.kernel is None and "N=77" in applied.outcome.winner.kernel.reason
