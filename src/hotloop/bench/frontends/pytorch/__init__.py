"""PyTorch modules, and functions of tensors."""

import json
import sys
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.bench.frontends.base import Frontend, Inputs, call, leaves, with_arrays
from hotloop.bench.frontends.pickled import UPDATED, save_model
from hotloop.support.errors import HotloopError


class PyTorch(Frontend):
    baselines = ("eager", "inductor", "hotloop")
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
        return self.evaluate(self.arrays())

    def evaluate(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        import torch

        pairs = zip(tensors(self.inputs), arrays, strict=True)
        results, given = self._call([like.clone().copy_(torch.tensor(array)) for like, array in pairs])
        return _to_numpy([results, [given[n] for n in self.updated()]])

    @cached_property
    def _example(self) -> tuple[Any, list[int]]:
        """Its results, and the inputs that it has written to."""
        import torch

        with torch.inference_mode(False):  # Its tensors do not count their changes.
            results, given = self._call([each.clone() for each in tensors(self.inputs)])
        pairs = enumerate(zip(_to_numpy(given), self.arrays(), strict=True))
        return results, [
            n for n, pair in pairs if given[n]._version or pair[0].tobytes() != pair[1].tobytes()
        ]

    def updated(self) -> list[int]:
        return self._example[1]

    def is_coarse(self) -> bool:
        weights = [*self.model.parameters()] if self._is_copy else []
        return any(
            str(each.dtype) == "torch.bfloat16" for each in tensors([self.inputs, self._example[0], weights])
        )

    def nested(self, results: list[np.ndarray]) -> Any:
        import torch

        pairs = zip(results, tensors(self._example[0]), strict=True)
        return with_arrays(
            self._example[0], torch.Tensor, (torch.from_numpy(x).to(like.dtype) for x, like in pairs)
        )

    def weight_count(self) -> int:
        from hotloop.bench.frontends.pytorch.training import TrainingStep

        return self.model.state_count if isinstance(self.model, TrainingStep) else 0

    def _call(self, given: list[Any]) -> tuple[Any, list[Any]]:
        import torch

        from hotloop.bench.frontends.pytorch.state import buffers_kept

        with torch.no_grad(), nullcontext() if self._is_copy else buffers_kept():
            return call(self.model, with_arrays(self.inputs, torch.Tensor, given)), given

    def export(self) -> str:
        from hotloop.bench.frontends.pytorch.export import export_model

        return export_model(self.model, self.inputs, self.updated(), guarded=False)[0]

    def export_guarded(self) -> tuple[str, list[str]]:
        from hotloop.bench.frontends.pytorch.export import export_model

        return export_model(self.model, self.inputs, self.updated(), guarded=True)

    def save(self, folder: Path) -> None:
        save_model(folder, self.model, self.inputs)
        if updated := self.updated():
            (folder / UPDATED).write_text(json.dumps(updated), encoding="utf-8")


def tensors(value: Any) -> list[Any]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, sys.modules["torch"].Tensor)]


def _to_numpy(value: Any) -> list[np.ndarray]:
    from hotloop.bench.frontends.pytorch.flat import widened

    try:
        return [widened(tensor).detach().numpy() for tensor in tensors(value)]
    except TypeError as error:
        raise HotloopError(
            f"an input or result is no plain array ({error}). "
            "Use dense CPU tensors of bfloat16 or a type that NumPy has."
        ) from None
