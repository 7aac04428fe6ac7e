"""Floating-point operations and bytes of the common operators, from their shapes."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from hotloop.trace.convert.results import Tensors, inferred
from hotloop.trace.et.graph import Arguments
from hotloop.trace.et.values import parse, shaped

_PER_ELEMENT = {
    0: "copy fill zero cat embedding index index_select gather",
    1: """abs add sub rsub mul div neg pow sqrt rsqrt reciprocal exp log log1p sin cos tanh sigmoid erf relu
        clamp clamp_min clamp_max maximum minimum where masked_fill eq ne lt le gt ge threshold_backward
        hardtanh leaky_relu sum mean amax amin max min cumsum
        max_pool2d_with_indices max_pool2d_with_indices_backward
        avg_pool2d _adaptive_avg_pool2d embedding_dense_backward native_dropout native_dropout_backward""",
    2: "linalg_vector_norm norm",
    3: "addcmul addcdiv lerp tanh_backward sigmoid_backward mse_loss mse_loss_backward var",
    4: "silu _softmax_backward_data _log_softmax_backward_data _fused_rms_norm",
    5: "_softmax _log_softmax gelu",
    8: """native_layer_norm native_batch_norm cudnn_batch_norm miopen_batch_norm native_group_norm
        gelu_backward silu_backward""",
    12: (
        "native_layer_norm_backward native_batch_norm_backward "
        "cudnn_batch_norm_backward miopen_batch_norm_backward native_group_norm_backward"
    ),
}
_FACTORS = {name: factor for factor, names in _PER_ELEMENT.items() for name in names.split()}
_CONVOLUTIONS = ("convolution", "_convolution", "convolution_backward")
_OPERANDS = {"mm": 2, "bmm": 2, "mv": 2, "dot": 2, "addmm": 3, "baddbmm": 3, "addbmm": 3, "addmv": 3}
_GATHERS = ("embedding", "index", "index_select", "gather")


class Cost(NamedTuple):
    flops: int
    bytes: int


def _product(first: int) -> Callable[[Tensors], int]:
    """A multiplication and an addition for each term."""

    def flops(inputs: Tensors) -> int:
        (left,), (right,) = inputs[first : first + 2]
        if not left.dtype:
            raise ValueError("an element of an unknown type may pack several numbers")
        return 2 * left.elements * (right.shape[-1] if len(right.shape) > 1 else 1)

    return flops


def _attention(query: int, with_keys: int, with_values: int) -> Callable[[Tensors], int]:
    """By the number of products that are as wide as the keys, and as the values."""

    def flops(inputs: Tensors) -> int:
        (queries,), (keys,), (values,) = inputs[query : query + 3]
        width = with_keys * queries.shape[-1] + with_values * values.shape[-1]
        return 2 * math.prod(queries.shape[:-1]) * keys.shape[-2] * width

    return flops


_FORMULAS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "_scaled_mm", "_int_mm"), _product(0)),
    **dict.fromkeys(("addmm", "_addmm_activation", "baddbmm", "addbmm", "addmv"), _product(1)),
    **{
        f"_scaled_dot_product_{kind}{suffix}": formula
        for kind in ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")
        for suffix, formula in (("", _attention(0, 1, 1)), ("_backward", _attention(1, 3, 2)))
    },
}


@lru_cache(maxsize=4096)
def _stem(name: str) -> str | None:
    stem = name.removeprefix("aten::").removeprefix("_foreach_").removesuffix("_")
    known = stem in _FACTORS or stem in _FORMULAS or stem in _CONVOLUTIONS
    return stem if known and name.startswith("aten::") else None


def has_formula(name: str) -> bool:
    return _stem(name) is not None


def needs_values(name: str) -> bool:
    """Its cost depends on arguments that are no tensors."""
    return _stem(name) in (*_CONVOLUTIONS, "index_select")


def is_product(name: str) -> bool:
    """A matrix product, a convolution or attention."""
    return _stem(name) in (*_FORMULAS, *_CONVOLUTIONS)


def cost_of(name: str, inputs: Arguments, outputs: Arguments) -> Cost | None:
    """None for an operator without a formula, such as one that only calls others, or without shapes."""
    if (stem := _stem(name)) is None:
        return None
    values = inputs.values if needs_values(name) else ""
    return _cost(stem, name, (values, *inputs[1:]), ("", *outputs[1:]))


@lru_cache(maxsize=4096)
def _cost(stem: str, name: str, given: tuple[str, ...], returned: tuple[str, ...]) -> Cost | None:
    inputs, outputs = shaped(Arguments(*given)), shaped(Arguments(*returned))
    if not any(inputs):
        return None
    if name.endswith("_") and not any(outputs):
        outputs = inputs[:1]
    if stem in _OPERANDS:
        inputs = inputs[: _OPERANDS[stem]]  # A further tensor is the `out` argument.
    try:
        if not (any(outputs) or returned[1]):
            outputs = inferred(stem, inputs, parse(given[0]))
        if stem in _FORMULAS:
            flops = _FORMULAS[stem](inputs)
        elif stem in _FACTORS:
            sizes = [sum(each.elements for each in own) for own in (*inputs, *outputs)]
            flops = _FACTORS[stem] * max(sizes)
        else:
            flops = _convolution(stem, inputs, outputs, parse(given[0]))
    except (ValueError, IndexError, TypeError, ZeroDivisionError):
        return None
    if stem in _GATHERS:
        if not any(outputs):
            return None
        inputs = outputs  # Only what is picked is read.
    elif stem in ("copy", "fill", "zero") and name.endswith("_"):
        inputs = inputs[1:]
    size = sum(each.elements * each.itemsize for own in (*inputs, *outputs) for each in own)
    return Cost(flops, size) if 0 <= min(flops, size) <= max(flops, size) < 2**63 else None


def _convolution(stem: str, inputs: Tensors, outputs: Tensors, values: list) -> int:
    if stem != "convolution_backward":
        (image,), (weight,), (result,), transposed, passes = *inputs[:2], outputs[0], values[6], 1
    else:
        (result,), (image,), (weight,), transposed, passes = *inputs[:3], values[7], sum(values[10][:2])
    if type(transposed) is not bool:
        raise ValueError("the convolution's settings were not recorded")
    return 2 * passes * (image if transposed else result).elements * math.prod(weight.shape[1:])
