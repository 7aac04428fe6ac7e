"""Calls of ATen's operators at special values, as eager PyTorch makes them forward and backward."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from hotloop.importers.fx.spec import Spec
from hotloop.importers.fx.tracer import is_view

ELEMENTWISE = """
x.abs(); -x; x.sign(); x.sgn(); x.floor(); x.ceil(); x.trunc(); x.frac(); x.round(); x.reciprocal(); x.sqrt()
x.rsqrt(); x.exp(); x.exp2(); x.expm1(); x.log(); x.log2(); x.log10(); x.log1p(); x.sin(); x.cos(); x.tan()
x.tanh(); x.atan(); x.erf(); x.sinc(); x.deg2rad(); x.rad2deg(); x.isnan(); x.isinf(); x.isposinf()
x.isneginf(); x.isfinite(); x.nan_to_num(); x.nan_to_num(1, 2, -3); x.logit(); x.logit(1e-3); x.sigmoid()
x.relu(); F.relu6(x); F.hardtanh(x); F.hardtanh(x, 0, 3); F.hardswish(x); F.hardsigmoid(x); F.silu(x)
F.gelu(x); F.gelu(x, approximate="tanh"); F.mish(x); F.elu(x); F.elu_(x * 1); F.leaky_relu_(x * 1); F.selu(x)
F.celu(x, 0.5); F.leaky_relu(x); F.leaky_relu(x, 0.0); F.softplus(x); F.softplus(x, 2, 6); F.logsigmoid(x)
F.hardshrink(x); F.softshrink(x); F.softsign(x); F.tanhshrink(x); F.threshold(x, 1, -2)
F.glu(torch.stack((x, y)), 0); F.prelu(x[None], y); torch.special.entr(x); torch.special.ndtr(x)
torch.special.xlog1py(x, y); x.xlogy(y); x.logaddexp(y); x.logaddexp2(y); x.heaviside(y); x.ldexp(y)
x.fmax(y); x.fmin(y); x.maximum(y); x.minimum(y); x.copysign(y); x.copysign(-0.0); x + y; x - y; x * y; x / y
x.add(y, alpha=0.5); x.sub(y, alpha=3); x.add(y, alpha=0); x + 0; x - 0; 0 - x; x * 0; x * 1; x * -1; x / 41
3 / x; 1.5 - x; x + 1e39; x * 1e-46; x / 1e39; x + 2**40; torch.rsub(x, y, alpha=2); torch.rsub(x, 1, alpha=3)
x.add(0.1, alpha=3); x // y; x % y; x**y; x**0; x**1; x**2; x**3; x**4; x**5; x**-1; x**-2; x**0.5; x**-0.5
x**1.5; x**-3; x**8; x**1.7; 2**x; 1**x; 0.9**x; 0**x; (-2)**x; x**torch.tensor(0.5)
x**torch.full_like(x, 2.5); x**torch.full_like(x, -4); x.clamp(-1, 1); x.clamp(min=0); x.clamp(max=0)
x.clamp(0, 6); x.clamp(2, 1); x.clamp(y, z); x.clamp(min=y); x.clamp(max=y); x.clamp_min(0); x.clamp_max(0)
x.clamp_min(y); x.clamp_max(y); x.clamp(math.nan, 1); x.lerp(y, 0.1); x.lerp(y, 0.5); x.lerp(y, 0.9)
x.lerp(y, 1); x.lerp(y, 0); x.lerp(y, z); x.addcmul(y, z); x.addcmul(y, z, value=0.001); x.addcdiv(y, z)
x.addcdiv(y, z, value=-0.1); x == y; x != y; x < y; x <= y; x > 0.1; x >= 1e39; x.logical_and(y)
x.logical_or(y); x.logical_xor(y); x.logical_not(); x.bool(); x.double(); x.float(); x.where(m, y)
x.where(m, 0); x.masked_fill(m, -math.inf); x.masked_fill(m, y[3]); x * m; x + m; aten.sigmoid_backward(x, y)
aten.tanh_backward(x, y); aten.elu_backward(x, 1.5, 2, 3, True, y); aten.native_dropout_backward(x, m, 1.25)
F.mse_loss(x, y, reduction="none"); F.l1_loss(x, y, reduction="none")
F.smooth_l1_loss(x, y, reduction="none"); F.smooth_l1_loss(x, y, reduction="none", beta=0.5)
F.huber_loss(x, y, reduction="none"); F.soft_margin_loss(x, y.detach(), reduction="none")
F.binary_cross_entropy_with_logits(x, y, reduction="none")
F.binary_cross_entropy(p, p.flip(0), reduction="none")
F.binary_cross_entropy_with_logits(x, p, reduction="none", pos_weight=p.flip(0).detach())
x.asin(); x.acos(); x.sinh(); x.cosh(); x.asinh(); x.acosh(); x.atanh(); x.erfc(); x.atan2(y); x.hypot(y)
x % 1; x % 6; x % math.tau; x % 1e-30; x % 1e30; x.fmod(0.1); x.fmod(3); x.int(); x.long()
"""
INTEGERS = """
i + j; i - j; i * j; i / j; -i; i.abs(); i.sign(); 1.5 - i; 1 - i; i - 1.5; i * 0.5; i + 2**31 - 1; i + 2**40
i.add(j, alpha=3); i.sub(j, alpha=-2); torch.rsub(i, 2.5, alpha=2); torch.rsub(i, j); i**2; i**3; i**0.5
i**-1.0; 2.0**i; i**0; i**1; i.maximum(j); i.minimum(j); i.fmax(j); i.clamp(-1, 7); i.clamp(0.5, 2.5)
i.clamp(min=j); i.relu(); F.hardtanh(i, -1, 7); F.threshold(i, 1, 5); i.floor(); i.sqrt(); i.exp()
i.sigmoid(); i.reciprocal(); i.copysign(j); i & j; i | 5; i ^ j; ~i; i < j; i == 2**24 + 1; i > 16777216.5
i < 2**40; i == x; i + x; i * x; x**i; i.where(m, x); i.where(m, 0.5); i.masked_fill(m, -1); i.float()
i.double(); i.int(); i.long(); i.bool(); i.logical_not(); i.logical_and(x); i.isnan(); i.isinf()
i.nan_to_num(); i.addcmul(j, j, value=2); i + j.long(); i + j[2].long(); i < j[2].long(); x * y[7].double()
x + y[9].double(); x / y[9].double(); x < y[9].double(); x.double() * y; x.clamp(i, j); x.maximum(i)
x.addcmul(i, j); i.deg2rad(); i.heaviside(j); i.xlogy(j); m + m.flip(0); m * True; m & m.flip(0); ~m; m + 1
m * 2.5; m / m.flip(0); m < m.flip(0); m == 2; m > 0.5; m.maximum(m.flip(0)); m.sum()
m.add(m.flip(0), alpha=False); m**2; m.sign(); m.masked_fill(m.flip(0), 2); torch.full_like(i, 2.7); i.sum()
i.sum(dtype=i.dtype); i.mean(dtype=torch.float64); i.amax(); i.amin(); i.any(); i.all(); i.count_nonzero()
i // 7; i % 7; i.fmod(7); i.div(7, rounding_mode="trunc"); i.div(1, rounding_mode="floor"); i % 1
torch.cat((i, x)); torch.arange(-3, 61) + i[:64]; torch.arange(0.1, 6.45, 0.1, dtype=x.dtype) + x[:64]
torch.arange(2**24, 2**24 + 64, dtype=x.dtype) + x[:64]; torch.linspace(-1, 7, 64, dtype=x.dtype) + x[:64]
"""
ROWS = """
r.sum(1); r.mean(1); r.T.contiguous().sum(0); r.T.contiguous().mean(0); r.nansum(1); r.nanmean(1); r.amax(1)
r.max(1); r.min(0, True); r.argmax(1); r.argmin(); i.argmax(0); i.min(0)
r.amin(1); r.aminmax(dim=1); r[:4].max(); r[:4].min(); r.any(1); r.all(1); r.count_nonzero(1); r.var(1)
r.std(1); r.T.contiguous().var(0); r.T.contiguous().std(0, correction=0); torch.var_mean(r, 1)
torch.std_mean(r, 1); r[:, :1].var(1); r[4].std(); r.logsumexp(1); r.softmax(1); r.log_softmax(1)
aten._safe_softmax(r, 1); r.T.contiguous().softmax(0); r.norm(dim=1); r.norm(1, 1); r.norm(3, 1)
r.norm(math.inf, 1); r.norm(-math.inf, 1); r.T.contiguous().norm(dim=0); r[6].norm(); r[8].norm(); r[6].var()
r[11].var(); r.norm(0, 1); aten.norm(r, 2, [1]); r[0].dist(r[1]); r[0].dot(r[1]); r.mv(w); r.renorm(2, 0, 1)
F.normalize(r); F.cosine_similarity(r, r.flip(0)); F.layer_norm(r, w.shape); F.layer_norm(r, w.shape, w, w)
F.rms_norm(r, w.shape, w); F.group_norm(r.view(len(r), 4, -1), 1, w[:4], w[4:8]); F.instance_norm(r[None])
torch._weight_norm(r, r[:, :1] * 0 + 2)
F.batch_norm(r.view(1, len(r), -1), c.detach().clone(), c.detach().abs(), c, c, True)
F.batch_norm(r.T.contiguous(), None, None, c, c, True)
F.batch_norm(r[None], c.detach(), c.detach().abs(), c, c)
aten._native_batch_norm_legit_functional(r[None], c, c, c.detach(), c.detach().abs(), True, 0.1, 1e-5)[0]
aten._native_batch_norm_legit_no_training(r[None], c, c, c.detach(), c.detach().abs(), 0.1, 1e-5)[0]
aten._native_batch_norm_legit(r[None], c, c, True, 0.1, 1e-5)[0]; F.mse_loss(r[0], r[1])
F.smooth_l1_loss(r[0], r[1]); F.huber_loss(r[0], r[1], reduction="sum")
F.binary_cross_entropy_with_logits(r[0], r[1]); F.adaptive_avg_pool2d(r.view(len(r), 8, -1), (2, 2))
r[:, :5].prod(1); r[:3].prod(0, True); F.nll_loss(r[:4], torch.tensor([3, -100, 63, 0]))
F.nll_loss(r, torch.arange(22), w.detach(), ignore_index=3, reduction="none"); F.nll_loss(w, torch.tensor(5))
F.nll_loss(r[:4].view(2, 8, 4, 4), torch.arange(32).view(2, 4, 4) % 8, ignore_index=1, reduction="sum")
"""
MOVES = """
r.tril(); r.triu(1); r.roll(3, 1); r.repeat(2, 1); F.pad(r, (1, 2), value=-0.0); F.pad(r, (-1, 2))
r[:, 2:9] * 2; r[3] * 2; torch.stack((r, r)); r.diagonal() * 2; w.diag(); w.diag_embed(); r.trace(); r.flip(0)
r.clone(); r.slice_scatter(r[:2], 0, 1, 3); r.select_scatter(w, 0, -1); torch.block_diag(r, r)
torch.eye(8) * r[:8, :8]; F.pixel_shuffle(r.view(-1, 4, 4, 4), 2); F.pixel_unshuffle(r.view(-1, 4, 4, 4), 2)
F.channel_shuffle(r.view(-1, 4, 4, 4), 2); torch.linalg.cross(r[:, :3], r[:, 3:6]); r.new_zeros(3)
r.new_ones(3); r.new_full((3,), -0.0); torch.zeros_like(r); torch.ones_like(r); torch.zeros(3); torch.ones(3)
aten.fill(r, 1e38); torch.t_copy(r); torch.view_copy(r, [-1]); torch.permute_copy(r, (1, 0))
torch.expand_copy(w, r.shape); torch.transpose_copy(r, 0, 1); torch.unsqueeze_copy(r, 0)
torch.squeeze_copy(r[None]); torch.narrow_copy(r, 0, 1, 2); torch.alias_copy(r)
torch.split_with_sizes_copy(w, [60, 4]); r.unfold(1, 4, 4) * 2; torch.eye(3, 5)
[F.pad(r.view(2, 11, 8, 8)[0], (1, 3, 0, 2)[:n], m) for n in (2, 4) for m in ("reflect", "replicate")]
[F.pad(r.view(2, 11, 8, 8), (2, 0, 1, 1, 0, 3), m) for m in ("reflect", "replicate")]
"""
_ROW, ROW_COUNT = 64, 22
LARGE_MEANS = (4, 11, 12, 13, 14, 16)
"""Rows of `r`."""


class Call(NamedTuple):
    source: str
    op: Any
    args: Any
    kwargs: Any

    @property
    def tensors(self):
        return [each for each in tree_leaves((self.args, self.kwargs)) if isinstance(each, Tensor)]

    def __call__(self, *tensors):
        rest = iter(tensors)
        args, kwargs = tree_map_only(Tensor, lambda _: next(rest), (self.args, self.kwargs))
        return [each for each in tree_leaves(self.op(*args, **kwargs)) if isinstance(each, Tensor)]


def _variables(dtype):
    random, kind = torch.Generator().manual_seed(0), torch.finfo(dtype)
    large, small = (1e19, 1e-24) if dtype == torch.float32 else (1e154, 1e-170)
    sizes = [
        0,
        kind.tiny / 8,
        small,
        1e-5,
        0.1,
        0.5,
        1,
        2,
        3,
        6,
        20,
        41,
        100,
        large,
        0.88 * kind.max,
        math.inf,
    ]
    values = torch.tensor([*sizes, *(-float(each) for each in sizes[:-2])], dtype=dtype)
    values = torch.cat([values, -values[14:16], torch.tensor([math.nan, 1e10, -9.5, 0.75])]).to(dtype)
    # Whole SIMD vectors, since eager's scalar loop for the rest treats some zeros differently.
    x, y = (each.flatten().repeat(4)[:1344] for each in torch.meshgrid(values, values, indexing="xy"))
    whole = torch.iinfo(integer := torch.int32 if dtype == torch.float32 else torch.int64)
    counts = torch.tensor([0, whole.min, whole.max, 1, -1, 2, -7, 2**24 + 1, 2**24, 46341, whole.min + 1])
    i, j = (each.flatten().repeat(12)[:1344] for each in torch.meshgrid(counts, counts, indexing="xy"))

    def normal(*shape):
        return torch.randn(shape, generator=random, dtype=dtype)

    rows = [normal(_ROW) * scale for scale in (1, 1, 30, 1e4)] + [normal(_ROW) + 1000]
    rows += [normal(_ROW) * scale for scale in (large / 100, large, 10 * large, small)]
    constants = (0.0, -0.0, 37.77, -1000.1, 1e7 / 3, large / 3, small, 0.88 * kind.max, -math.inf)
    rows += [torch.full((_ROW,), each, dtype=dtype) for each in constants]
    rows += [
        normal(_ROW).index_fill(0, torch.tensor(5), each) for each in (math.nan, math.inf, -math.inf, 1e6)
    ]
    r = torch.stack(rows)
    floats = {"x": x, "y": y, "z": x[torch.randperm(len(x), generator=random)], "r": r}
    floats |= {"p": x.nan_to_num().abs().clamp(max=1), "w": normal(_ROW), "c": normal(len(r))}
    others = {"i": i.to(integer), "j": j.to(integer), "m": normal(len(x)) > 0}
    return {name: each.clone().requires_grad_() for name, each in floats.items()} | others


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.source = {}, ""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        given = args, kwargs or {}
        kept = tree_map_only(Tensor, lambda each: each.detach().clone(), given)
        results = op(*args, **given[1])
        if not is_view(op):
            key = repr((op, tree_map_only(Tensor, Spec.of, kept)))
            self.calls.setdefault(key, Call(self.source, op, *kept))
        return results


def calls_of(sources, dtype):
    """Each distinct call that these expressions and their gradients make."""
    variables, recorder = _variables(dtype), _Recorder()
    names = variables | {"torch": torch, "F": functional, "aten": torch.ops.aten, "math": math}
    results = []
    for recorder.source in filter(None, map(str.strip, sources.replace("\n", ";").split(";"))):
        with recorder:
            results += [(recorder.source, each) for each in tree_leaves(eval(recorder.source, names))]
    trained = [each for each in variables.values() if each.requires_grad]
    for recorder.source, result in (each for each in results if each[1].requires_grad):
        ordinary = torch.randn(result.shape, generator=torch.Generator().manual_seed(1), dtype=result.dtype)
        seed = variables["y"].detach().to(result.dtype) if result.shape == variables["y"].shape else ordinary
        with recorder, suppress(RuntimeError):  # A few operators have no derivative.
            torch.autograd.grad(result, trained, seed, retain_graph=True, allow_unused=True)
    return list(recorder.calls.values())
