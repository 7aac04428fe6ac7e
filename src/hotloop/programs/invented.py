"""Inputs made up from a seed, chosen so that indices are valid and results finite."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from dace import SDFG

from hotloop.programs.domains import Domain, choose_domains
from hotloop.programs.given import generator
from hotloop.programs.program import Inputs
from hotloop.programs.signature import Layout

_LARGE, _PERIOD = 2**24, 4_194_301
"""A larger array repeats its values, which is faster. The period is a prime, so no row meets its like."""


@dataclass(frozen=True)
class InventedInputs:
    layouts: Mapping[str, Layout]
    domains: Mapping[str, Domain]
    fixed: Mapping[str, np.ndarray]

    def __call__(self, seed: int) -> Inputs:
        return {
            name: layout.hold(
                self.fixed[name]
                if name in self.fixed
                else _draw(layout, self.domains[name], generator(seed, name))
            )
            for name, layout in self.layouts.items()
        }

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"Made up {name}={domain.low:d}, which decides how much work is done. Set it with --symbols."
            for name, domain in self.domains.items()
            if domain.low == domain.high and not self.layouts[name].shape
        )


def invent_inputs(
    sdfg: SDFG,
    origin: str,
    symbols: Mapping[str, int],
    layouts: Mapping[str, Layout],
    fixed: Mapping[str, np.ndarray],
) -> InventedInputs:
    """Makes up every argument that is not `fixed`, or asks for inputs where no valid ones can be found."""
    from hotloop.importers.sdfg import lift

    return InventedInputs(layouts, choose_domains(lift(sdfg), origin, symbols, layouts, fixed), fixed)


def _draw(layout: Layout, domain: Domain, rng: np.random.Generator) -> Any:
    if layout.dtype.kind in "biu":
        values = rng.integers(int(domain.low), int(domain.high), layout.shape, layout.dtype, endpoint=True)
        if domain.ascending:
            values.sort()
            values[..., -1], values[..., 0] = domain.high, domain.low
        return values
    values = _floats(layout.shape, domain, rng)
    if layout.dtype.kind == "c":
        values = values + 1j * _floats(layout.shape, domain, rng)
    if domain.dominant:
        # Left unsymmetric, or a schedule that transposed the matrix would pass verification.
        size = layout.shape[-1]
        values = values / (2 * size)
        values[..., range(size), range(size)] = rng.uniform(0.75, 1, layout.shape[:-1])
    return values


def _floats(shape: tuple[int, ...], domain: Domain, rng: np.random.Generator) -> np.ndarray:
    if math.prod(shape) > _LARGE:
        return np.resize(_floats((_PERIOD,), domain, rng), shape)
    values = np.asarray(rng.uniform(domain.low, domain.high, shape))
    if domain.signed:
        # Enough to take both sides of a branch, too few for sums to cancel.
        np.negative(values, out=values, where=rng.integers(0, 4, shape, np.uint8) == 0)
    return values
