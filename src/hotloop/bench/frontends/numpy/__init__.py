"""Plain functions of NumPy arrays, traced into StableHLO."""

from pathlib import Path
from typing import Any

import numpy as np

from hotloop.bench.frontends.base import Frontend, Inputs, call, leaves, with_arrays
from hotloop.bench.frontends.numpy.tracer import trace
from hotloop.bench.frontends.pickled import save_model


class NumPy(Frontend):
    baselines = ("eager", "jit")
    reference = "NumPy"

    def __init__(self, model: Any, inputs: Inputs) -> None:
        copies = [leaf.copy("K") for leaf in leaves(inputs) if isinstance(leaf, np.ndarray)]
        super().__init__(model, with_arrays(inputs, np.ndarray, copies))

    @classmethod
    def accepts(cls, model: Any, inputs: Inputs) -> bool:
        return callable(model) and any(isinstance(leaf, np.ndarray) for leaf in leaves(inputs))

    def arrays(self) -> list[np.ndarray]:
        return [leaf for leaf in leaves(self.inputs) if isinstance(leaf, np.ndarray)]

    def expected(self) -> list[np.ndarray]:
        return self.evaluate(self.arrays())

    def evaluate(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(leaf) for leaf in leaves(self._call(*arrays)) if leaf is not None]

    def _call(self, *arrays: Any) -> Any:
        return call(self.model, with_arrays(self.inputs, np.ndarray, arrays))

    def export(self) -> str:
        function, results = trace(self._call, self.arrays())
        return function.text(results)

    def export_guarded(self) -> tuple[str, list[str]]:
        function, results = trace(self._call, self.arrays())
        return function.text([*results, *function.guards]), list(function.guards.values())

    def save(self, folder: Path) -> None:
        save_model(folder, self.model, self.inputs, with_source=True)
