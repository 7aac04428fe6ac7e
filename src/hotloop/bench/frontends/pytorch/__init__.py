"""PyTorch modules, and functions of tensors."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.bench.frontends.base import Frontend, Inputs, call, leaves, with_arrays
from hotloop.bench.frontends.pickled import save_model
from hotloop.support.errors import HotloopError


class PyTorch(Frontend):
    baselines = ("eager", "inductor")
    reference = "PyTorch, eager"

    def __init__(self, model: Any, inputs: Inputs) -> None:
        import torch

        from hotloop.bench.frontends.pytorch.state import for_inference

        copies = [tensor.detach().clone() for tensor in tensors(inputs)]
        self._is_copy = isinstance(model, torch.nn.Module)
        super().__init__(
            for_inference(model) if self._is_copy else model, with_arrays(inputs, torch.Tensor, copies)
        )

    @classmethod
    def accepts(cls, model: Any, inputs: Inputs) -> bool:
        torch = sys.modules.get("torch")
        return bool(torch and (isinstance(model, torch.nn.Module) or (callable(model) and tensors(inputs))))

    def arrays(self) -> list[np.ndarray]:
        return _to_numpy(self.inputs)

    def expected(self) -> list[np.ndarray]:
        return self._call(self.inputs)

    def evaluate(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        import torch

        return self._call(with_arrays(self.inputs, torch.Tensor, map(torch.tensor, arrays)))

    def weight_count(self) -> int:
        from hotloop.bench.frontends.pytorch.training import TrainingStep

        return self.model.state_count if isinstance(self.model, TrainingStep) else 0

    def _call(self, inputs: Inputs) -> list[np.ndarray]:
        import torch

        from hotloop.bench.frontends.pytorch.state import buffers_kept

        with torch.no_grad(), nullcontext() if self._is_copy else buffers_kept():
            return _to_numpy(call(self.model, inputs))

    def export(self) -> str:
        from hotloop.bench.frontends.pytorch.export import export_model

        return export_model(self.model, self.inputs, guarded=False)[0]

    def export_guarded(self) -> tuple[str, list[str]]:
        from hotloop.bench.frontends.pytorch.export import export_model

        return export_model(self.model, self.inputs, guarded=True)

    def save(self, folder: Path) -> None:
        save_model(folder, self.model, self.inputs)


def tensors(value: Any) -> list[Any]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, sys.modules["torch"].Tensor)]


def _to_numpy(value: Any) -> list[np.ndarray]:
    try:
        return [tensor.detach().numpy() for tensor in tensors(value)]
    except TypeError as error:
        raise HotloopError(
            f"an input or result is no plain array ({error}). Use dense CPU tensors of a type that NumPy has."
        ) from None
