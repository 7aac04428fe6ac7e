"""Eager PyTorch with other rounding, which shows how far a right kernel's results can be from eager's.

Sums, and functions that are not correctly rounded, get a few epsilons of noise. Every other operator stays
exact, so a wrong quotient, a lost NaN or a variance of equal values that is not 0 has no excuse.
"""

import math
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

WIDE = -1
"""The run in float64. PyTorch's own long sums drift, as in a batch norm with its channels last."""
_EPSILONS = 32
_VECTOR = 64
_LARGE = {2: math.nan, 3: 0.0, 8: 1.0}
"""What these runs put in the place of a sum that may overflow, which depends on the order of the steps."""
_NOT_FINITE = {4: math.inf, 5: -math.inf, 6: math.nan}
"""And these in the place of a result that is not finite, where the formula decides if inf - inf occurs."""
_SUMS = re.compile(
    r"sum|mean|^var|^std|norm|softmax_backward|dist|dot|^mv|mm$|convolution|attention|avg_pool|trace|loss|cross_entropy"
    r"|^prod|cross"
)
_MOMENTS = re.compile(r"^var|^std|(layer|group|batch)_norm")
_APPROXIMATE = re.compile(
    r"exp($|[2m])|^log($|\d|it|_)|^a?sin|^a?cos|tan|erf|hypot|pow|sqrt|sigmoid|^[gc]?elu|silu|mish|soft|glu|swish|addc|entr"
    r"|xlog|deg|linspace|arange"
)
_CANCELLING = re.compile(r"gelu|(silu|mish|swish|glu|elu)_backward|logaddexp")
"""Their error is relative to their first argument, and not to their result."""
_TWO_LOOPS = re.compile(r"maximum|minimum|clamp|hard|^[gc]?elu|fmod|remainder")
"""PyTorch's SIMD and scalar loops for these disagree on NaN or on the sign of zero."""
_EITHER_ZERO = re.compile(rf"^a?(min|max)+$|norm|{_CANCELLING.pattern}")


def runs(finite: bool) -> list[int]:
    """All of them. The first are the likeliest to explain a difference in finite results, or in others."""
    return sorted(range(WIDE, 9), key=lambda run: not finite and run not in _NOT_FINITE)


def settles_zeros(operators: Iterable[Any]) -> bool:
    """Whether the signs of their zeros are the same in any order of the steps."""
    return not any(_EITHER_ZERO.search(op.overloadpacket.__name__) for op in operators)


class OtherRounding(TorchDispatchMode):
    """Each odd run has the opposite noise of the one before it, so that a close comparison goes both ways."""

    def __init__(self, run: int) -> None:
        super().__init__()
        self.run, self.sign = run, (-1) ** run
        self.random = torch.Generator().manual_seed(run // 2)
        self.overflows = False
        """Whether the current operator may."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if op.is_view:
            return op(*args, **kwargs)
        if name.endswith("_") and (_APPROXIMATE.search(name[:-1]) or _TWO_LOOPS.search(name)):
            with self:
                return args[0].copy_(getattr(torch.ops.aten, name[:-1])(*args, **kwargs))
        self.overflows = False
        if is_sum := bool(_SUMS.search(name)):
            largest = max(each.numel() for each in tree_leaves(args) if isinstance(each, Tensor))
            args = tree_map_only(Tensor, lambda x: self._term(name, x, largest), args)
        results = op(*args, **kwargs)
        for result in (x for x in tree_leaves(results) if isinstance(x, Tensor) and x.is_floating_point()):
            if _TWO_LOOPS.search(name):
                result.copy_(self._in_one_loop(op, args, kwargs, result))
            if is_sum or _APPROXIMATE.search(name):
                result.copy_(self._result(name, result, args[0]))
            if self.run % 2 and _EITHER_ZERO.search(name):
                result.copy_(torch.where(result == 0, -result, result))
        return results

    def _noise(self, x: Tensor) -> Tensor:
        noise = torch.empty_like(x).uniform_(-1, 1, generator=self.random)
        return noise * (self.sign * _EPSILONS * torch.finfo(x.dtype).eps)

    def _term(self, name: str, x: Tensor, largest: int) -> Tensor:
        if not x.is_floating_point():
            return x
        kind = torch.finfo(x.dtype)
        if self.run in _LARGE:
            squares = "norm" in name or "dist" in name or (_MOMENTS.search(name) and kind.bits == 64)
            factors = 6 if "backward" in name else 2 if squares else 1
            large = x.isfinite() & (x.abs() > (kind.max / max(largest, 1)) ** (1 / factors))
            if large.any():
                x, self.overflows = x.masked_fill(large, math.nan), True
        if x.numel() < largest:  # A batch norm updates its smaller arguments.
            return x
        if _MOMENTS.search(name) and "backward" not in name:  # Equal values stay equal.
            noise = (x.frexp().mantissa * (4099 + 1234 * (self.run // 2))).frac().nan_to_num()
            return x * (1 + noise * (self.sign * _EPSILONS * kind.eps))
        return x * (1 + self._noise(x))

    def _result(self, name: str, result: Tensor, first: Any) -> Tensor:
        kind, noisy = torch.finfo(result.dtype), result * (1 + self._noise(result))
        noisy = torch.where(result.abs() < kind.tiny * kind.eps * 1e4, result * (1 + self.sign), noisy)
        if _CANCELLING.search(name) and first.shape == result.shape:
            noisy = torch.where(first == 0, noisy, noisy + first * self._noise(result))
        if self.overflows:
            noisy = noisy.masked_fill(noisy.isnan(), _LARGE[self.run])
        if self.run in _NOT_FINITE and (
            _MOMENTS.search(name) or _CANCELLING.search(name) or "attention" in name
        ):
            noisy = noisy.masked_fill(~noisy.isfinite(), _NOT_FINITE[self.run])
        return noisy

    def _in_one_loop(self, op: Any, args: Any, kwargs: Any, result: Tensor) -> Tensor:
        """Whole vectors reach only the SIMD loop, and elements with gaps only the scalar one."""
        count, step = result.numel(), 1 + self.run % 2

        def spread(x: Tensor) -> Tensor:
            if not x.dim() and result.dim():
                return x
            flat = x.new_zeros(step * (count + -count % _VECTOR))[::step]
            flat[:count] = x.expand(result.shape).flatten()
            return flat

        return op(*tree_map_only(Tensor, spread, args), **kwargs)[:count].reshape(result.shape)
