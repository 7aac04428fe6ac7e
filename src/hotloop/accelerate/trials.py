"""Made-up inputs for a part. They come from a generator of their own, and leave the model's as it was."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from hotloop.accelerate.part import Part
from hotloop.importers.fx.sizes import LEAST
from hotloop.importers.fx.spec import Spec

_PERIOD = 65521
"""Larger tensors repeat their values. It is a prime, so that no row meets its like."""
_SCALES = (1.0, 0.3, 2.0)
_NOT_FINITE = (math.nan, math.inf, -math.inf)
_KINKS = (0, 0.5, 1, 3, 6, 20)
"""Where activations change their formula."""
_SPECIAL_BYTES = 2**26
"""Inputs get their NaN in separate trials while those take less than this together."""
_Draw = Callable[[Spec, int], np.ndarray]


class Domain(NamedTuple):
    """Of ordinary values."""

    positive: float = -1
    """Inputs with up to so many dimensions are positive."""
    integers: int = 8
    """Integers lie below this."""
    fractions: bool = False
    """The positive inputs also lie below 1."""


DOMAINS = [
    Domain(positive, integers, fractions)
    for integers in (8, 2, 1)
    for positive, fractions in ((-1, False), (1, False), (math.inf, False), (1, True), (math.inf, True))
]
"""The widest first."""


def _filled(
    part: Part, random: np.random.Generator, domain: Domain, floats: _Draw, integers: _Draw | None = None
) -> list[Any]:
    def fill(spec: Spec) -> torch.Tensor:
        count = min(spec.span, _PERIOD)
        if spec.torch_dtype.is_floating_point:
            values = floats(spec, count)
        elif integers and spec.dtype != "bool":
            values = integers(spec, count)
        else:
            values = random.integers(0, 2 if spec.dtype == "bool" else domain.integers, count)
        with np.errstate(over="ignore"):
            own = torch.from_numpy(values.astype(_numpy_type(spec))).to(spec.torch_dtype)
        return own.repeat(-(-spec.span // max(count, 1)))[: spec.span]

    return part.examples(fill)


def _numpy_type(spec: Spec) -> str:
    return "float32" if spec.dtype == "bfloat16" else spec.dtype


def made_up(part: Part, seed: int, domain: Domain) -> list[Any]:
    """Ordinary values. A product's weights are so small that its results are ordinary too."""
    random = np.random.default_rng(seed)

    def floats(spec: Spec, count: int) -> np.ndarray:
        values = random.standard_normal(count) * _SCALES[seed % len(_SCALES)]
        if len(spec.shape) > domain.positive:
            return values
        return 1 / (np.abs(values) + 1.1) if domain.fractions else np.abs(values) + 0.1

    inputs = _filled(part, random, domain, floats)
    for n in _weights(part):
        terms = (
            inputs[n].shape[1:].numel() if part.layer and "conv" in part.layer.name else inputs[n].shape[-2]
        )
        _memory(inputs[n]).mul_(terms**-0.5)
    return inputs


def _memory(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.as_strided((Spec.of(tensor).span,), (1,))


def _weights(part: Part) -> list[int]:
    """The inputs that a layer reads many times: a product's second factor, or attention's keys and values."""
    if not (layer := part.layer) or "pool" in layer.name:
        return []
    nodes = layer.args[1:3] if "attention" in layer.name else [layer.args[2 if "add" in layer.name else 1]]
    inputs = part.graph.find_nodes(op="placeholder")
    return sorted({inputs.index(each) for each in nodes})


def other_sizes(sizes: Mapping[str, int]) -> list[dict[str, int]]:
    """The least, and odd ones. Symbols that are equal stay so, as they may have to."""
    ranks = {name: sorted(set(sizes.values())).index(size) for name, size in sizes.items()}
    return [{name: first + 2 * rank for name, rank in ranks.items()} for first in (LEAST, 37) if sizes]


def trials(part: Part, domain: Domain, is_coarse: bool) -> Iterator[list[Any]]:
    """Ordinary values first. A layer's order of terms, or bfloat16, would decide at extreme ones."""
    random, constants = np.random.default_rng(4), _constants(part)
    if part.layer or is_coarse:
        yield made_up(part, 3, domain)
        yield from _not_finite(part, random, domain)
        return
    yield from (made_up(part, seed, domain) for seed in (1, 2, 3))

    def sized(low: float, high: float, spec: Spec, count: int) -> np.ndarray:
        """Between these powers of the type's largest number."""
        sizes = float(np.finfo(spec.dtype).max) ** random.uniform(low, high, count)
        return sizes * random.choice([-1, 1], count)

    def whole(spec: Spec, count: int) -> np.ndarray:
        kind = np.iinfo(spec.dtype)
        near = [int(each) + step for each in constants if abs(each) < kind.max / 2 for step in (-1, 0, 1)]
        return random.choice(np.array([kind.min, kind.max, 2**24 + 1, *near], spec.dtype), count)

    def around(more: tuple[float, ...], spec: Spec, count: int) -> np.ndarray:
        exact = np.array(
            [each for each in constants if abs(each) <= float(np.finfo(spec.dtype).max)], spec.dtype
        )
        with np.errstate(over="ignore"):
            beside = [np.nextafter(exact, exact.dtype.type(side)) for side in (-math.inf, math.inf)]
        zeros = [0.0, -0.0] * (len(exact) // 2)
        return random.choice(np.concatenate([exact, *beside, zeros, more * (len(exact) // 4)]), count)

    for low, high in ((-0.08, 0.08), (-1.1, 1), (0.48, 0.51), (-0.63, -0.6)):
        yield _filled(part, random, domain, partial(sized, low, high), whole)
    for more, integers in (((), whole), (_NOT_FINITE, None)):
        yield _filled(part, random, domain, partial(around, more), integers)
    yield _filled(part, random, domain, lambda _, count: np.full(count, random.uniform(30, 1000)))
    yield _constant_rows(made_up(part, 5, domain))
    yield from _not_finite(part, random, domain)


def _constants(part: Part) -> list[float]:
    given = tree_leaves([part.inputs, [(node.args, node.kwargs) for node in part.graph.nodes]])
    sizes = {abs(float(each)) for each in (*given, *_KINKS) if isinstance(each, int | float)}
    return [sign * each for each in sorted(filter(math.isfinite, sizes)) for sign in (1, -1)]


def _floats(inputs: list[Any]) -> list[torch.Tensor]:
    return [each for each in inputs if isinstance(each, torch.Tensor) and each.is_floating_point()]


def _constant_rows(inputs: list[Any]) -> list[Any]:
    for rows in (each.numpy() for each in _floats(inputs) if each.dim() > 1):
        rows[..., ::2, :] = rows[..., ::2, :1] * 100
    return inputs


def _not_finite(part: Part, random: np.random.Generator, domain: Domain) -> Iterator[list[Any]]:
    """A few values in each input in turn, since a NaN in a weight would hide what becomes of the others."""
    kept = _weights(part)
    chosen = [
        n for n, x in enumerate(part.inputs) if isinstance(x, Spec) and "float" in x.dtype and x.elements
    ]
    chosen = [n for n in chosen if n not in kept]
    turns = min(len(chosen), 2 if part.layer else max(_SPECIAL_BYTES // max(part.input_bytes, 1), 3))
    for turn in range(turns):
        inputs = made_up(part, 6 + turn, domain)
        for values in (inputs[n] for n in chosen[turn::turns]):
            special = np.resize(_NOT_FINITE, min(values.numel() // 16 + 1, 24))
            places = np.dot(random.integers(values.shape, size=(special.size, values.dim())), values.stride())
            _memory(values)[torch.from_numpy(places).long()] = torch.from_numpy(special).to(values.dtype)
        yield inputs
