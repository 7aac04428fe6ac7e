"""Operators away from the example: many in one module, against their framework on every pair of values."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import hotloop
from hotloop.bench.backends.base import Job
from hotloop.bench.backends.iree import IreeCpu
from hotloop.bench.frontends.choose import choose_frontend
from hotloop.bench.frontends.mlirfile import MlirSource
from hotloop.measure.compare import like
from hotloop.measure.mlir import as_plain_loops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
slow = pytest.mark.slow

NUMPY_FLOATS = (
    "x**5; x**-3; x**0.5; x**-0.5; x**y; np.sin(x); np.cos(x); np.log1p(x); np.expm1(x); np.sign(x); "
    "x * 0; x / 41; np.where(abs(x) < 99, x, 0).astype(np.uint32); "
    "np.maximum(x, y); x.clip(-1, 1); np.stack([x, y]).min(0); np.exp(x); np.tanh(x)"
)
NUMPY_INTEGERS = "x**y; 3**y; x**70; -x; abs(x); x.astype(np.int64) - 5 < y.astype(np.uint64)"
TORCH_FLOATS = (
    "x**5; x**y; x.atan2(y); x.tan(); x.sinh(); x.asinh(); x.acosh(); x.atanh(); x.log10(); x.exp2(); "
    "x.fmod(3); x // 0.1; x.trunc(); x.isfinite(); x.clamp(-1, 1); x.maximum(y); x.minimum(y); "
    "F.hardtanh(x); F.elu(x); x.relu(); x.erf(); x + (torch.full((), 0.1) < 0); both.argmax(0); "
    "both.min(0)[1]; both.std(0)"
)
TORCH_SORTS = "both.sort(0)[1]; (both + 0.5).topk(1, 0)[0]"
TORCH_INTEGERS = (
    "-x; x.abs(); x**3; x // 3; x % 7; x.fmod(7); x / y; x > y; x.maximum(y); both.argmax(0); x * 0.5"
)
TORCH_HALVES = "both.mean(0); both.norm(dim=0); F.layer_norm(both.T, (2,))"


def several(expressions, library):
    names = expressions.split("; ")

    def function(x, y):
        known = {"np": np, "torch": torch, "F": functional, "x": x, "y": y, "both": library.stack([x, y])}
        return [eval(name, known) for name in names]

    return names, function


@pytest.fixture
def run_on(tmp_path):
    """One of IREE's flag sets, or the plain loops that the `dace` backend starts from."""

    def run(way, model, inputs):
        frontend = choose_frontend(model, inputs)[1]
        arrays, text = frontend.arrays(), frontend.export()
        if way == "loops":
            results = as_plain_loops(text, "model", arrays)(arrays)
        else:
            backend = IreeCpu(job := Job(tmp_path, threads=1, variant=way))
            job.build.mkdir(parents=True)
            job.mlir.write_text(text)
            backend.compile()
            backend.load()
            results = backend.run(backend.place(arrays))
        return list(map(like, results, frontend.expected())), frontend.expected()

    return run


@pytest.mark.parametrize(
    ("expressions", "dtype", "way"),
    [
        (NUMPY_FLOATS, "float32", "default"),
        (NUMPY_INTEGERS, "uint8", "default"),
        pytest.param(NUMPY_FLOATS, "float64", "O3", marks=slow),
        pytest.param(NUMPY_FLOATS, "float32", "loops", marks=slow),
    ],
    ids=lambda value: value[:8],
)
def test_numpy(expressions, dtype, way, pairs, run_on, same_values):
    names, function = several(expressions, np)
    same_values(names, *run_on(way, function, pairs(dtype)))


@pytest.mark.parametrize(
    ("expressions", "dtype", "way"),
    [
        (f"{TORCH_FLOATS}; {TORCH_SORTS}", "float32", "default"),
        pytest.param(TORCH_FLOATS, "float32", "loops", marks=slow),
        pytest.param(TORCH_INTEGERS, "int64", "default", marks=slow),
        pytest.param(TORCH_INTEGERS, "uint8", "default", marks=slow),
    ],
    ids=lambda value: value[:8],
)
def test_pytorch(expressions, dtype, way, pairs, run_on, same_values):
    names, function = several(expressions, torch)
    same_values(names, *run_on(way, function, tuple(map(torch.from_numpy, pairs(dtype)))))


@slow
def test_float16_is_summed_in_float32(run_on):
    x = torch.tensor([1000, -300, 60000, 2], dtype=torch.float16)
    for got, wanted in zip(*run_on("default", several(TORCH_HALVES, torch)[1], (x, x / 3)), strict=True):
        np.testing.assert_allclose(got, wanted, 2e-3, strict=True)


def test_sines_of_all_magnitudes(on_iree):
    random = np.random.default_rng(0)
    x = np.float32(random.choice([-1, 1], 4096) * 10 ** random.uniform(-20, 38, 4096))
    x[:512] = np.pi / 2 * np.arange(512)
    sine, cosine = on_iree(lambda x: (np.sin(x), np.cos(x)), np.ones_like(x))(x)
    np.testing.assert_allclose(sine, np.sin(np.float64(x)), 1e-6)
    np.testing.assert_allclose(cosine, np.cos(np.float64(x)), 1e-6)


DIVISIONS = """func.func @main(%x: tensor<4xi32>, %y: tensor<4xi32>, %z: tensor<4xf32>)
    -> (tensor<4xi32>, tensor<4xi32>, tensor<4xf32>) {
  %0 = arith.divsi %x, %y : tensor<4xi32>
  %1 = arith.remsi %x, %y : tensor<4xi32>
  %2 = math.cbrt %z : tensor<4xf32>
  return %0, %1, %2 : tensor<4xi32>, tensor<4xi32>, tensor<4xf32>
}"""


def test_an_undefined_division_in_a_file_leaves_the_process_and_the_other_elements(tmp_path):
    (tmp_path / "f.mlir").write_text(DIVISIONS)
    given = [np.int32([-7, -(2**31), 7, 5]), np.int32([2, -1, -1, 0]), np.float32([-np.inf, 64, -27, 0])]
    for run in (
        lambda arrays: hotloop.compile(MlirSource(tmp_path / "f.mlir"), {})(*arrays),
        as_plain_loops(DIVISIONS, "f", given),
    ):
        quotient, rest, root = run(given)
        assert (quotient[:3].tolist(), rest[:3].tolist()) == ([-3, -(2**31), -7], [-1, 0, 0])
        assert root.tolist() == [-np.inf, 4, -3, 0]


TORCH_DIALECT = """!floats = !torch.vtensor<[2,2],f32>
!places = !torch.vtensor<[2],si64>
func.func @main(%x: !floats) -> (!floats, !floats, !places) {
  %one = torch.constant.int 1
  %three = torch.constant.float 3.0
  %none = torch.constant.none
  %false = torch.constant.bool false
  %0 = torch.aten.clamp %x, %none, %one : !floats, !torch.none, !torch.int -> !floats
  %1 = torch.aten.fmod.Scalar %x, %three : !floats, !torch.float -> !floats
  %2 = torch.aten.argmax %x, %one, %false : !floats, !torch.int, !torch.bool -> !places
  return %0, %1, %2 : !floats, !floats, !places
}"""


@slow
def test_a_file_in_the_torch_dialect_computes_what_pytorch_does(tmp_path, on_iree, agree):
    (tmp_path / "f.mlir").write_text(TORCH_DIALECT)
    x = torch.tensor([[5, torch.nan], [1e10, -7.5]])
    agree(on_iree(MlirSource(tmp_path / "f.mlir"), {})(x), (x.clamp(max=1), x.fmod(3), x.argmax(1)))
