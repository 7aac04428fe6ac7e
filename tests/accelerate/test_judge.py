"""The check of a kernel. Other formulas in PyTorch stand for the kernels, so that no compiler is needed."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from hotloop.accelerate.judge import Judge
from hotloop.accelerate.part import Part
from hotloop.importers.fx.spec import Spec

aten = torch.ops.aten


def fault_of(function, kernel, *shapes):
    inputs = [torch.ones(shape) for shape in shapes]
    module = make_fx(lambda *given: (function(*given),))(*inputs)
    part = Part(module.graph, tuple(map(Spec.of, inputs)))
    return Judge(part, []).fault(lambda _, *given: (kernel(*given),))


WRONG = {
    "a NaN in the smaller input": (
        lambda x, w: x * w,
        lambda x, w: x * w.nan_to_num(0, torch.inf, -torch.inf),
    ),
    "0 * NaN": (lambda x, w: (w > 0) * x, lambda x, w: torch.where(w > 0, x, 0 * x.nan_to_num())),
    "the sign of zero": (lambda x, w: -(x - w), lambda x, w: w - x),
    "a quotient": (lambda x, w: (x / 41).floor(), lambda x, w: (x * (1 / 41)).floor()),
    "a far branch": (lambda x, w: torch.where(x > 77, w, x), lambda x, w: x.clone()),
    "its edge": (lambda x, w: torch.where(x > 77, w, x), lambda x, w: torch.where(x >= 77, w, x)),
    "negative values": (lambda x, w: x.sqrt(), lambda x, w: x.abs().sqrt()),
    "a maximum with NaN": (lambda x, w: x.maximum(w), lambda x, w: x.fmax(w)),
    "inf for NaN": (lambda x, w: x + w, lambda x, w: (x + w).nan_to_num(torch.inf, torch.inf, -torch.inf)),
    "an overflow": (lambda x, w: x.std(1), lambda x, w: x.var(1).sqrt()),
    "constant rows": (
        lambda x, w: functional.layer_norm(x, [50]),
        lambda x, w: functional.layer_norm(x, [50]) + (x.std(1, keepdim=True) == 0) * (x.abs() > 30) * 1e-2,
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_that_ordinary_values_hide_is_found(name):
    function, kernel = WRONG[name]
    assert not fault_of(function, function, (40, 50), (50,))
    assert "and the reference has" in fault_of(function, kernel, (40, 50), (50,))


def test_a_kernel_that_is_more_exact_than_eager_is_right():
    def gradient(seed, x, mean, scale, wide=lambda x: x):
        given = map(wide, (seed * functional.silu(x), functional.gelu(x), mean, scale))
        inner = aten.native_layer_norm_backward(
            next(given), next(given), [50], *given, None, None, [True, False, False]
        )
        return aten.gelu_backward(inner[0].float(), x)

    def exact(*inputs):
        return gradient(*inputs, wide=torch.Tensor.double)

    assert not fault_of(lambda *inputs: gradient(*inputs), exact, (40, 50), (40, 50), (40, 1), (40, 1))


def test_a_mean_that_does_not_overflow_where_eagers_does_is_right():
    def scaled(x, dtype=None):
        return (x - x.mean(1, keepdim=True, dtype=dtype).float()) / (x.var(1, keepdim=True) + 1e-5).sqrt()

    assert not fault_of(scaled, lambda x: scaled(x, torch.float64), (128, 512))
