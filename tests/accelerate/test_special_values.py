"""Every operator that the lowering takes, against eager at special values."""

import re
from itertools import islice

import pytest
import torch

from hotloop.accelerate.judge import copies
from hotloop.importers.fx.elements import RULES
from hotloop.importers.fx.function import lower
from hotloop.importers.fx.layers import LAYERS
from hotloop.importers.fx.rewrites import DECOMPOSED, REWRITES
from hotloop.importers.fx.sizes import Unsupported
from hotloop.importers.fx.spec import Spec
from tests.accelerate.kernels import unscheduled
from tests.accelerate.operators import (
    ELEMENTWISE,
    INTEGERS,
    LARGE_MEANS,
    MOVES,
    ROW_COUNT,
    ROWS,
    Call,
    calls_of,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")
aten = torch.ops.aten
_TOGETHER = 12
_NORMS = re.compile(r"(layer|group|batch)_norm|(var|std)_mean")


def eager(each, dtype=None):
    return each(*(x.to(dtype if x.is_floating_point() else None, copy=True) for x in each.tensors))


def lowered(calls):
    def function(*tensors):
        rest = iter(tensors)
        return [result for each in calls for result in each(*islice(rest, len(each.tensors)))]

    inputs = [Spec.of(x) for each in calls for x in each.tensors]
    return lower(function, inputs, [Spec.of(x) for each in calls for x in eager(each)])


def is_taken(each):
    try:
        return each.op not in LAYERS and bool(lowered([each]))
    except Unsupported:
        return False


def wrong(each, got, wanted, precise):
    """Where a result is neither eager's nor at least as near to the one in float64."""
    if not wanted.is_floating_point():
        return got != wanted
    name, kind = str(each.op), torch.finfo(wanted.dtype)
    got, wanted, precise = got.double(), wanted.double(), precise.double()
    size = wanted.abs()
    if _NORMS.search(name) or "softmax_backward" in name:  # These subtract sums over a row.
        size = size.nan_to_num(0, 0, 0).amax(-1, keepdim=True) * 4
    if re.search("gelu|logaddexp|with_logits", name):  # And these add to 1.
        size = size + each.tensors[0].abs().nan_to_num(0, 0, 0).clamp(max=10) * each.tensors[-1].abs().le(10)
    error, limit = (got - wanted).abs(), 16 * kind.eps if kind.bits == 32 else 1e-11
    right = (error <= limit * (size + kind.tiny)) | ((got - precise).abs() <= 2 * (wanted - precise).abs())
    right = (right & wanted.isfinite()) | (got == wanted) | (got.isnan() & wanted.isnan())
    if _NORMS.search(name):  # Eager's steps overflow or cancel there, in ways that depend on their order.
        return ~right & wanted.isfinite() & ~cancels(each, wanted)
    if re.search("fmod|remainder", name):  # PyTorch's SIMD loop gives NaN where the quotient overflows.
        x, divisor = each.args
        right |= (x / divisor).isinf() & x.isfinite() & got.isfinite()
    if "mv" in name:  # A product that is fused into its sum does not overflow alone.
        return ~right & (wanted.isfinite() | got.isfinite())
    if "gelu" in name:  # oneDNN's is inf at 3e38 and NaN at inf, and PyTorch's own is not.
        return ~right & (wanted.isfinite() | ~((got == each.tensors[0]) | got.isinf()))
    return ~right | ((wanted == 0) & (got == 0) & (got.signbit() != wanted.signbit()))


def cancels(each, wanted):
    """The rows of `r` with a large mean, where eager is inexact and no result in more bits can show it."""
    found = torch.zeros_like(wanted, dtype=torch.bool)
    if ROW_COUNT in wanted.shape and (each.tensors[0].dtype == torch.float64 or "backward" in str(each.op)):
        return found.index_fill(wanted.shape.index(ROW_COUNT), torch.tensor(LARGE_MEANS), True)
    return found


def results_of(calls):
    for group in (calls[first : first + _TOGETHER] for first in range(0, len(calls), _TOGETHER)):
        own = lowered(group)
        inputs = copies([x for each in group for x in each.tensors])
        outputs = iter(unscheduled(own).bound(inputs, own.outputs, {})())
        yield from ((each, [next(outputs) for _ in eager(each)]) for each in group)


def faults_of(calls):
    faults = []
    for each, results in results_of(calls):
        for got, wanted, precise in zip(results, eager(each), eager(each, torch.float64), strict=True):
            if wanted.numel() and (found := wrong(each, got, wanted, precise)).any():
                at = tuple(found.nonzero()[0].tolist())
                given = [x[at].item() for x in each.tensors if x.shape == wanted.shape]
                faults.append(f"{each.op} in {each.source}, at {at} of {given}: {got[at]} for {wanted[at]}")
    return faults


@pytest.mark.slow
def test_every_operator_is_as_accurate_as_eager():
    calls = list(filter(is_taken, calls_of(ELEMENTWISE + INTEGERS + ROWS + MOVES, torch.float32)))
    names = {each.op.overloadpacket.__name__ for each in calls}
    assert sorted({*RULES, *DECOMPOSED, *(op.overloadpacket.__name__ for op in REWRITES)} - names) == []
    assert not (faults := faults_of(calls)), "\n".join(faults)


@pytest.mark.parametrize(
    ("sources", "names", "dtype"),
    [
        (
            "F.hardtanh(x); F.hardswish(x); F.elu(x); x.relu(); x.lerp(y, z); x.sub(y, alpha=3); 1.5 - i; "
            "x * m; x / 41; x.maximum(y); -x; r.std(1); r.amin(1); F.layer_norm(r, w.shape)",
            r"(hardtanh|hardswish|elu|threshold)_backward|relu|lerp|sub|mul|div|maximum|neg|std|amin|layer_norm$",
            torch.float32,
        ),
        ("r.var(1); F.hardsigmoid(x)", "var|hardsigmoid_backward", torch.float64),
    ],
    ids=["float32", "float64"],
)
def test_operators_whose_plain_formula_differs_from_eager(sources, names, dtype):
    found = {each.op: each for each in reversed(calls_of(sources, dtype))}
    calls = [each for op, each in found.items() if re.search(names, op.overloadpacket.__name__)]
    assert calls and not (faults := faults_of(calls)), "\n".join(faults)


def test_equal_values_have_no_variance_and_are_normalised_to_the_bias():
    calls = []
    for dtype in (torch.float32, torch.float64):
        x = torch.tensor([0.1, -733.3, 1e7 / 7, 1e19 / 3, 1e-24], dtype=dtype)[:, None].repeat(1, 300)
        ones, norm = torch.ones(300, dtype=dtype), (True, 0.1, 1e-5)
        calls += [
            Call("", aten.std.correction, (x.T.contiguous(), [0]), {}),
            Call("", aten.native_layer_norm.default, (x, [300], ones * 3, ones, 1e-5), {}),
            Call(
                "", aten.native_group_norm.default, (x[None], ones[:5] * 3, ones[:5], 1, 5, 300, 5, 1e-5), {}
            ),
            Call(
                "", aten.native_batch_norm.default, (x[None], ones[:5] * 3, ones[:5], None, None, *norm), {}
            ),
        ]
    for each, results in results_of(calls):
        assert results[0].unique().tolist() == [0 if each.op is aten.std.correction else 1], each.op


def test_a_norm_of_huge_values_is_true_in_float32_and_nan_where_float64_overflows():
    plain, calls = torch.randn(1, 4, 96, dtype=torch.float64, generator=torch.Generator().manual_seed(1)), []
    for x in (
        (plain * torch.tensor([4e18, 1e20, 1e30, 2e37])[:, None]).float(),
        plain * 1e160,
    ):
        calls += [
            Call("", aten.native_layer_norm.default, (x, [96], None, None, 1e-5), {}),
            Call("", aten.native_group_norm.default, (x, None, None, 1, 4, 96, 4, 1e-5), {}),
            Call("", aten._native_batch_norm_legit.no_stats, (x, None, None, True, 0.1, 1e-5), {}),
        ]
    true = torch.nn.functional.layer_norm(plain, [96], eps=0).float()
    for _, (got, *_) in results_of(calls):
        wanted = true if got.dtype == torch.float32 else torch.full_like(got, torch.nan)
        torch.testing.assert_close(got, wanted, equal_nan=True)
