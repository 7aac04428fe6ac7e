"""One step of a PyTorch model, as the trace lane records it and `hotloop accelerate` times it."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from hotloop.support.errors import HotloopError


def tensors_in(value: Any) -> list[Tensor]:
    """Also those in dataclasses, which PyTorch's own flattening leaves whole."""
    found: list[Tensor] = []
    for leaf in tree_leaves(value):
        if isinstance(leaf, Tensor):
            found.append(leaf)
        elif is_dataclass(leaf) and not isinstance(leaf, type):
            found += tensors_in([getattr(leaf, each.name) for each in fields(leaf)])
    return found


class Step:
    """A forward pass, or in training the results' mean square, its gradients and AdamW."""

    def __init__(self, name: str, model: Any, inputs: Any, inference: bool) -> None:
        is_module = isinstance(model, torch.nn.Module)
        self.name, self.model = name, model
        self.args: tuple[Any, ...] = () if isinstance(inputs, dict) else inputs
        self.kwargs = inputs if isinstance(inputs, dict) else {}
        self.weights = [each for each in model.parameters() if each.requires_grad] if is_module else []
        self.optimiser = torch.optim.AdamW(self.weights, lr=1e-4) if self.weights and not inference else None
        if is_module:
            model.train(self.optimiser is not None)
        self._forward: Callable[[], Any] = self.loss if self.optimiser else self.results
        self.run_update: Callable[[], Any] = self.update
        self._targets: dict[tuple[int, ...], Tensor] = {}

    def add_targets(self) -> None:
        """Makes the loss the distance from fixed random values, for a step whose gradients are compared.

        The mean square of a normalised result is constant, so its gradients would be nothing but rounding.
        """
        random = torch.Generator().manual_seed(0)
        for each in (each for each in (self.results() if self.optimiser else ()) if each.requires_grad):
            self._targets[tuple(each.shape)] = torch.randn(each.shape, generator=random)

    def results(self) -> list[Tensor]:
        return tensors_in(self.model(*self.args, **self.kwargs))

    def loss(self) -> Tensor:
        if not (results := [each for each in self.results() if each.requires_grad]):
            raise HotloopError(
                f"{self.name}: no result of the model has a gradient. Run it with --inference."
            )
        return torch.stack([self._residual(each.float()).square().mean() for each in results]).sum()

    def _residual(self, result: Tensor) -> Tensor:
        target = self._targets.get(tuple(result.shape))
        return result if target is None else result - target

    def update(self) -> None:
        if self.optimiser:
            self.optimiser.step()

    def compile(self, backend: Any) -> None:
        self._forward, self.run_update = (
            torch.compile(each, backend=backend) for each in (self._forward, self.run_update)
        )

    def __call__(self) -> list[Tensor]:
        """The results, or the loss and the gradients."""
        if self.optimiser is None:
            with torch.no_grad():
                return self._forward()
        self.optimiser.zero_grad()
        (loss := self._forward()).backward()
        self.run_update()
        return [loss.detach(), *(each.grad for each in self.weights if each.grad is not None)]
