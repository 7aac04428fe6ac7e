"""PyTorch modules, and functions of tensors."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.errors import HotloopError
from hotloop.frontends.base import Frontend, Inputs, call, leaves
from hotloop.frontends.pickled import save_model


class PyTorch(Frontend):
    baselines = ("eager", "inductor")
    reference = "PyTorch, eager"

    def __init__(self, model: Any, inputs: Inputs) -> None:
        super().__init__(model.eval() if hasattr(model, "eval") else model, inputs)

    @classmethod
    def accepts(cls, model: Any, inputs: Inputs) -> bool:
        torch = sys.modules.get("torch")
        return bool(torch and (isinstance(model, torch.nn.Module) or (callable(model) and tensors(inputs))))

    def arrays(self) -> list[np.ndarray]:
        return _to_numpy(self.inputs)

    def expected(self) -> list[np.ndarray]:
        import torch

        with torch.no_grad():
            return _to_numpy(call(self.model, self.inputs))

    def export(self) -> str:
        from hotloop.frontends.pytorch.export import export_model

        return export_model(self.model, self.inputs)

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
