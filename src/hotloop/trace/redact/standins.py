"""What an operator's recorded numbers and strings are replaced by.

Nothing shows where a Python number came from: `tolist()` and arithmetic leave no record. So an argument is
judged by what the operator does with it, and gets a stand-in with which the operator still runs."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from hotloop.trace.et.values import is_tensor

_NO_DATA = re.compile(r"<\w+>|-?inf|(cpu|cuda|xpu|mtia|mps|meta)(:\d+)?")
_ARGUMENT = re.compile(r"(?:\(|, )([\w.]+)(?:\([^)]*\))?[\[\]\d?]* (\w+)")
_SETTINGS = {
    "alpha", "beta", "correction", "delta", "dropout", "dropout_p", "eps", "epsilon", "exponent",
    "input_scale", "label_smoothing", "lambd", "max_val", "min_val", "momentum", "negative_slope", "ord", "p",
    "scale", "scales", "scales_d", "scales_h", "scales_w", "threshold",
}  # fmt: skip
"""These choose an operator's code or define a layer, and keep a usual value."""
_USUAL = {-2, -1, -0.5, 0, 0.2, 0.5, 0.9, 1, 2, 3, 4, 6, 20, *(float(f"1e-{n}") for n in range(1, 13))}
_LOWER = {"min", "min_val", "low", "lower", "from"}
_NOT_ZERO = {*["max", "max_val", "upper", "other", "scalar", "scalars", "step"], *_SETTINGS - _LOWER}
_WHOLE = {
    **dict.fromkeys(("blank", "data", "decimals", "dropout_seed", "fill_value", "seed"), 0),
    **dict.fromkeys(("index", "start", "end", "storage_offset", "zero_point", "output_zero_point"), 0),
    **dict.fromkeys(("from", "low", "min", "quant_min"), 0),
    **dict.fromkeys(("to", "high", "max", "quant_max"), 1),
    **dict.fromkeys(("divisor_override", "shifts", "input_lengths", "target_lengths"), 1),
    "ignore_index": -100,
    "padding_idx": -1,
}
"""The arguments of type int that are data. All others are sizes, axes and enumerations."""
_SMALL = {"triu": "diagonal", "tril": "diagonal", "kthvalue": "k", "matrix_power": "n", "polygamma": "n"}
"""Likewise, in these operators only."""
_TEXTS = ("assert_msg", "filename", "s")
Rule = Callable[[Any], Any]


class Parameter(NamedTuple):
    name: str
    rule: Rule | None
    """None where the value stays."""
    is_size: bool


def mapped(value: Any, rule: Rule) -> Any:
    """With `rule` applied to each number and string outside its tensors."""
    if type(value) is not list:
        return rule(value)
    return value if is_tensor(value) else [mapped(each, rule) for each in value]


def blank(value: Any) -> Any:
    """For results, and for the arguments of what is not replayed."""
    if type(value) is str:
        return value if _NO_DATA.fullmatch(value) else ""
    return type(value)() if value is not None else None


def blank_numbers(value: Any) -> Any:
    return value if type(value) is bool else blank(value)


def _number(name: str) -> Rule:
    real = 0.25 if name in _LOWER else 0.75
    stand_ins = {int: int(name in _NOT_ZERO), bool: True, float: real}

    def rule(value: Any) -> Any:
        if type(value) not in stand_ins:  # NaN and infinities are recorded as strings.
            return value if _NO_DATA.fullmatch(str(value)) else real
        return value if name in _SETTINGS and value in _USUAL else stand_ins[type(value)]

    return rule


def _whole(stand_in: int, kept: tuple[int, ...] = ()) -> Rule:
    return lambda value: stand_in if type(value) is int and value not in kept else value


@lru_cache(maxsize=4096)
def parameters(schema: str) -> tuple[Parameter, ...]:
    """Of an ATen operator."""
    stem = re.split(r"[.(]", schema.removeprefix("aten::"))[0].removeprefix("linalg_").rstrip("_")
    found = []
    for kind, name in _ARGUMENT.findall(schema.partition(") -> ")[0]):
        rule, whole = None, kind in ("int", "SymInt")
        if kind in ("Scalar", "float", "complex"):
            rule = _number(name)
        elif whole and name in _WHOLE:
            rule = _whole(_WHOLE[name])
        elif whole and _SMALL.get(stem) == name:
            rule = _whole(1, (-1, 0, 2))
        elif kind == "str" and name in _TEXTS:
            rule = blank
        found.append(Parameter(name, rule, whole and rule is None))
    return tuple(found)
