"""What a scheduled SDFG keeps when it is saved, loaded and built with DaCe's default flags."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import dace
import numpy as np
import pytest

from hotloop.codegen.toolchain import find_openblas
from hotloop.importers.mlir.convert import mlir_to_sdfg
from hotloop.measure.binary import entry_points
from hotloop.measure.build import build
from hotloop.measure.c_source import c_source
from hotloop.measure.call import call
from hotloop.programs.load import load_program
from hotloop.schedule.action import IllegalError
from hotloop.schedule.draft import Target
from hotloop.schedule.openings import Simplify
from hotloop.schedule.plan import Planner
from hotloop.schedule.sampling import planner_for
from hotloop.schedule.space import Space

N = dace.symbol("N")
Vector, SIZE = dace.float64[N], 40_000
SHIFT = """
func.func @shift(%a: memref<?xf64>, %b: memref<?xf64>, %n: index) {
  affine.for %i = 1 to %n {
    %x = affine.load %a[%i - 1] : memref<?xf64>
    %y = math.sqrt %x : f64
    %old = affine.load %a[%i] : memref<?xf64>
    affine.store %y, %b[%i] : memref<?xf64>
    affine.store %old, %b[0] : memref<?xf64>
  }
  return
}"""


@dace.program
def elementwise(x: Vector, y: Vector):
    return (
        (x > 0) * y,
        np.floor(x / 49),
        x // 49,
        -(x - y),
        np.sqrt(x * x - y * y),
        np.abs(x) ** -1.5,
        y**-1.5,
    )


@dace.program
def extremes(x: Vector):
    top = np.max(x)
    return top, np.maximum(top, 0.0), np.min(x), np.argmax(x, axis=0)


@dace.program
def shifted(source: Vector, target: Vector):
    roots = np.sqrt(source)
    target[1:] = roots[:-1] + np.sum(roots)
    target[1:] += source[:-1]
    target[2:] = source[:-2]
    target[:] = target + roots


@dace.program
def lagging(x: Vector, out: Vector, first: dace.int64):
    last = dace.define_local([1], dace.float64, lifetime=dace.AllocationLifetime.Persistent)
    if first:
        last[0] = 0
    out[:] = np.exp(x) + last[0]
    last[0] = x[0]


@dace.program
def contracts(a: dace.float64[N, N], b: dace.float64[N, N]):
    return np.einsum("ik,jk->ij", a, b)


def planned(program, symbols=None):
    return planner_for(Space(load_program(program, symbols or {"N": SIZE}))).plan({}).candidate.sdfg()


@pytest.fixture(scope="module")
def built(build_sdfgs):
    sdfgs = {
        program.name.rpartition("_")[2]: planned(program) for program in (elementwise, extremes, shifted)
    }
    sdfgs["lagging"] = planned(lagging, {"N": SIZE, "first": 1})
    sdfgs["shift"] = planned(
        mlir_to_sdfg(SHIFT, "shift.mlir"), dict.fromkeys(("arg0_d0", "arg1_d0", "arg2"), SIZE)
    )
    return dict(zip(sdfgs, build_sdfgs(sdfgs.values(), saved=True), strict=True))


def opened(binary):
    """Calls on the caller's own arrays, all with one state, as those of a compiled SDFG are."""
    start, run, _ = entry_points(binary.path, binary.key)
    states = []

    def function(**values):
        held = [values[a.name] if a.shape else np.array(values[a.name], a.dtype) for a in binary.arguments]
        pointers = np.array([each.ctypes.data for each in held], np.uintp)
        if not states:
            states.append(np.ctypeslib.ctypes.c_void_p(start(pointers.ctypes)))
        run(states[0], pointers.ctypes)

    return function


@pytest.mark.parametrize("size", [SIZE, 100])
def test_nan_infinity_zeros_and_quotients_are_numpys(built, size):
    x = np.resize([-1, -1, 49, 98, 0.1, 0.7, -0.0, 3], size)
    y = np.resize([np.nan, np.inf, 49, -0.0, 0.1, 0.7, -np.inf, 2], size)
    found = call(built["elementwise"], {"x": x, "y": y}, {"N": size})
    with np.errstate(all="ignore"):
        wanted = elementwise.f(x, y)
    for n, values in enumerate(wanted):
        np.testing.assert_allclose(found[f"__return_{n}"], values, rtol=1e-14, atol=0, err_msg=str(n))
        zeros = values == 0
        assert (np.signbit(found[f"__return_{n}"][zeros]) == np.signbit(values[zeros])).all(), n


@pytest.mark.parametrize("position", [0, 33, SIZE // 2, SIZE - 1])
def test_a_nan_anywhere_makes_the_maximum_nan(built, position):
    x = np.arange(SIZE, dtype=float)
    x[position] = np.nan
    found = call(built["extremes"], {"x": x}, {"N": SIZE})
    assert all(np.isnan(found[f"__return_{n}"][0]) for n in range(3))
    assert found["__return_3"][0] == position


def test_indices_of_extremes_and_complex_powers_are_numpys(build_sdfgs):
    @dace.program
    def ranks(x: Vector, small: dace.int8[N, 3], large: dace.uint64[N, 3], z: dace.complex128[N]):
        return np.argmax(x), np.argmin(x), np.argmin(small, axis=1), np.argmax(large, axis=0), z**2

    candidate = planner_for(Space(program := load_program(ranks, {"N": 4}))).plan({}).candidate
    from_object = load_program(ranks.to_sdfg(), {"N": 4}).sdfg
    binaries = build_sdfgs([program.sdfg, from_object, candidate.sdfg()], saved=True) + build(
        [c_source(replace(candidate.tree, specialized=()))]
    )
    rng = np.random.default_rng(0)
    for size in (1, 4, 4, 4, 4, 9, 300) * 4:
        values = rng.choice([np.nan, -np.inf, np.inf, 0, 1], rng.integers(1, 4))
        inputs = {
            "x": rng.choice(values, size),
            "small": rng.choice(np.int8([126, 127]), (size, 3)),
            "large": rng.choice(np.uint64([0, 0, 1]), (size, 3)),
            "z": np.full(size, complex(np.inf, 5.86)),
        }
        for binary in binaries:
            found = call(binary, inputs, {"N": size})
            for n, wanted in enumerate(ranks.f(**inputs)):
                np.testing.assert_array_equal(found[f"__return_{n}"], wanted)


@pytest.mark.parametrize("shift", [0, 1, -1, SIZE - 1, SIZE])
def test_arguments_may_overlap(built, shift):
    found = np.random.default_rng(0).random(3 * SIZE)
    wanted = found.copy()
    source, target = slice(SIZE, 2 * SIZE), slice(SIZE + shift, 2 * SIZE + shift)
    shifted.f(wanted[source], wanted[target])
    opened(built["shifted"])(source=found[source], target=found[target], N=SIZE)
    np.testing.assert_allclose(found, wanted, rtol=1e-12)


def test_the_original_fits_in_whatever_its_sizes_look_like(build_sdfgs):
    K = dace.symbol("K")

    @dace.program
    def halves(x: dace.float64[N**K], y: dace.float64[N**K]):
        for i in range(4):
            y[i] = x[i] / 2

    (binary,) = build_sdfgs([planned(halves, {"N": 2, "K": 3})], saved=True)
    found = call(binary, {"x": np.full(9, 2.0), "y": np.zeros(9)}, {"N": 3, "K": 2})
    assert found["y"].tolist() == [1] * 4 + [0] * 5


def test_memrefs_may_be_the_same(built):
    a = np.full(SIZE, 256.0)
    opened(built["shift"])(arg0=a, arg1=a, arg0_d0=SIZE, arg1_d0=SIZE, arg2=SIZE)
    assert a[:4].tolist() == [256, 16, 4, 2] and a[-1] == pytest.approx(1)


def test_threads_do_not_share_temporaries(built):
    assert "new_array" in built["shifted"].source.body
    function, sources = opened(built["shifted"]), np.random.default_rng(0).random((4, SIZE))

    def is_right(n):
        size = SIZE - n % 3 // 2
        source, found, wanted = sources[n % 4, :size], np.zeros(size), np.zeros(size)
        function(source=source, target=found, N=size)
        shifted.f(source, wanted)
        return np.allclose(found, wanted, rtol=1e-12)

    assert is_right(0)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(300)))


def test_a_persistent_array_keeps_its_state_also_where_arguments_overlap(built):
    function, out = opened(built["lagging"]), np.zeros(SIZE)
    function(x=np.full(SIZE, 5.0), out=out, first=1, N=SIZE)
    function(x=np.zeros(SIZE), out=out, first=0, N=SIZE)
    np.testing.assert_allclose(out, 6)
    out[:] = 1
    function(x=out, out=out, first=0, N=SIZE)
    function(x=np.zeros(SIZE), out=out, first=0, N=SIZE)
    np.testing.assert_allclose(out, 1 + np.e)
    with pytest.raises(IllegalError, match="persistent"):
        Space(load_program(lagging, {"N": 9, "first": 1})).opened(Simplify())


@pytest.mark.parametrize("is_opaque", [False, True])
def test_products_reach_blas_without_auto_optimize(build_sdfgs, require, is_opaque):
    require(find_openblas(), "needs OpenBLAS: apt-get install libopenblas-openmp-dev liblapacke-dev")
    sdfg = contracts.to_sdfg()
    sdfg.arrays["a"].may_alias = is_opaque
    space = Space(load_program(sdfg, {"N": 200}))
    candidate = Planner(space.root, Target({"N": 200}, 2)).plan({}).candidate
    (binary,) = build_sdfgs([candidate.sdfg()], saved=True)
    assert candidate.tree.is_opaque == is_opaque and "cblas_dgemm" in binary.source.body
    a, b = np.random.default_rng(0).random((2, 7, 7))
    np.testing.assert_allclose(call(binary, {"a": a, "b": b}, {"N": 7})["__return"], a @ b.T)
