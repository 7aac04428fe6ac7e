"""A case of unusual inputs, on which rounding may decide much of the reference's result."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hotloop.measure.case import Case
from hotloop.measure.runner import Job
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

    def _allow_for(self, job: Job, up: Mapping[str, Shared], down: Mapping[str, Shared]) -> None:
        for name, expected in list(self.expected.items()):
            values = expected.values.read()
            others = [(run.get(name) or job.inputs[name]).read() for run in (up, down)]
            with np.errstate(all="ignore"):
                moved = [(other != values) & ((other == other) | (values == values)) for other in others]
                unstable = moved[0] | moved[1]
                if values.dtype.kind in "fc":
                    spread = np.where(unstable, np.maximum(*(np.abs(other - values) for other in others)), 0)
                    unstable &= ~(spread < _UNSTABLE * (np.abs(values) + expected.scale))
                    spread[unstable] = 0
                    expected = replace(
                        expected, slack=Shared.of(_SLACK * np.maximum(spread, np.median(spread)))
                    )
            if unstable.mean() > _UNSTABLE:
                unstable[:], self.is_complete = True, False
            undefined = unstable | expected.undefined.read() if expected.undefined else unstable
            self.expected[name] = replace(expected, undefined=Shared.of(undefined))
