"""A case of unusual inputs, on which rounding may decide much of the reference's result."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hotloop.measure.case import Case, median_floor, sample
from hotloop.measure.compare import chunks
from hotloop.measure.expected import Expected
from hotloop.measure.shared import Shared
from hotloop.support.results import Failure

_SLACK = 16
"""Times the distance by which directed rounding moves an element."""
_UNSTABLE = 0.05
"""An element that moves by this share of its size says nothing, nor does an output with as many of them."""


class ProbeCase(Case):
    is_probe = True

    def keep_signs(self) -> None:
        self.expected = {name: replace(each, signed=True) for name, each in self.expected.items()}

    def _judge(self, arrays: Mapping[str, np.ndarray], undefined: Mapping[str, np.ndarray]) -> Failure | None:
        return None

    def _allow_for(self, up: Mapping[str, Shared], down: Mapping[str, Shared]) -> None:
        for name, expected in list(self.expected.items()):
            others = [(run.get(name) or self.job.inputs[name]).read() for run in (up, down)]
            self.expected[name] = self._loosened_by(expected, others)

    @np.errstate(all="ignore")
    def _loosened_by(self, expected: Expected, others: list[np.ndarray]) -> Expected:
        values, undefined = expected.values.read(), Shared(bool, expected.values.elements)
        slack = Shared(values.real.dtype, values.size) if values.dtype.kind in "fc" else None
        unstable, spread = undefined.writable(), slack.writable() if slack else None
        for part in chunks(values.size):
            own, (up, down) = values[part], (other[part] for other in others)
            moved = [(other != own) & ((other == other) | (own == own)) for other in (up, down)]
            unstable[part] = moved[0] | moved[1]
            if spread is not None:
                distance = np.where(unstable[part], np.maximum(np.abs(up - own), np.abs(down - own)), 0)
                unstable[part] &= ~(distance < _UNSTABLE * (np.abs(own) + expected.scale))
                spread[part] = np.where(unstable[part], 0, distance)
        if spread is not None:
            floored = median_floor(values[some := sample(values.size)], spread[some])
            for part in chunks(values.size):
                spread[part] = _SLACK * floored(values[part], spread[part])
        if unstable.mean() > _UNSTABLE:
            unstable[:], self.is_complete = True, False
        if expected.undefined:
            unstable |= expected.undefined.read()
        return replace(expected, slack=slack, undefined=undefined)
