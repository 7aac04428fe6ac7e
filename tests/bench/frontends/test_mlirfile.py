from pathlib import Path

import numpy as np
import pytest

import hotloop
from hotloop.bench.frontends.mlirfile import MlirFile, MlirSource

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize("dialect", ["tosa", "stablehlo", "linalg"])
@pytest.mark.slow
def test_iree_and_the_plain_loops_both_compute_the_layer(dialect, on_iree, agree):
    source = MlirSource(DATA / f"{dialect}.mlir")
    frontend = MlirFile(source, {})
    x, w = frontend.arrays()
    assert frontend.reference.startswith("plain loops")
    agree(frontend.expected(), np.tanh(x @ w))
    agree(on_iree(source, {})(2 * x, w), np.tanh(2 * x @ w))


def unary(tmp_path, kind, op="math.sqrt", **inputs):
    text = f"func.func @f(%x: {kind}) -> {kind} {{\n %0 = {op} : {kind}\n return %0 : {kind}\n}}"
    (tmp_path / "f.mlir").write_text(text.replace(f"{op} :", f"{op} %x :"))
    return MlirFile(MlirSource(tmp_path / "f.mlir"), inputs)


def test_made_up_inputs_turn_positive_where_others_give_nan(tmp_path, agree):
    frontend = unary(tmp_path, "tensor<9xf32>")
    assert frontend.arrays()[0].min() > 0
    agree(frontend.expected(), np.sqrt(frontend.arrays()[0]))


def test_a_type_that_plain_loops_lack_says_that_the_check_is_not_independent(tmp_path):
    frontend = unary(tmp_path, "tensor<9xf16>")
    assert np.allclose(frontend.expected()[0], np.sqrt(frontend.arrays()[0]), 1e-2)
    assert "no independent check" in frontend.reference


def test_dynamic_sizes_come_from_the_inputs(tmp_path, agree):
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    agree(unary(tmp_path, "tensor<?x2xf32>", arg0=x).expected(), np.sqrt(x))
    for inputs, message in (
        ({}, "dynamic size"),
        ({"arg0": x.T}, r"Give float32 \(\?, 2\)"),
        ({"x": x}, "Give arg0"),
    ):
        with pytest.raises(hotloop.HotloopError, match=message):
            unary(tmp_path, "tensor<?x2xf32>", **inputs).arrays()
