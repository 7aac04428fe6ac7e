"""Plain functions of NumPy arrays, traced into StableHLO."""

from pathlib import Path
from typing import Any

import numpy as np

from hotloop.frontends.base import Frontend, Inputs, call, leaves, with_arrays
from hotloop.frontends.pickled import save_model


class NumPy(Frontend):
    baselines = ("eager",)
    reference = "NumPy"

    @classmethod
    def accepts(cls, model: Any, inputs: Inputs) -> bool:
        return callable(model) and any(isinstance(leaf, np.ndarray) for leaf in leaves(inputs))

    def arrays(self) -> list[np.ndarray]:
        return [leaf for leaf in leaves(self.inputs) if isinstance(leaf, np.ndarray)]

    def expected(self) -> list[np.ndarray]:
        return [np.asarray(leaf) for leaf in leaves(call(self.model, self.inputs)) if leaf is not None]

    def export(self) -> str:
        from hotloop.frontends.numpy.tracer import trace

        def run(*traced: Any) -> Any:
            return call(self.model, with_arrays(self.inputs, np.ndarray, traced))

        return trace(run, self.arrays())

    def save(self, folder: Path) -> None:
        save_model(folder, self.model, self.inputs)
