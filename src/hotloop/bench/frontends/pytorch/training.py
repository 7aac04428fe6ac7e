"""Forward pass, backward pass and update as one function without side effects."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class TrainingStep(nn.Module):
    """`step(*state, *inputs, target)` gives `(loss, *state)`, as `torch.optim.SGD` would leave it.

    The state is the trainable parameters, then the other parameters and the buffers, then the momenta.
    """

    def __init__(self, model: nn.Module, loss: Callable[..., Tensor], lr: float, momentum: float) -> None:
        super().__init__()
        self.loss, self.lr, self.momentum = loss, lr, momentum
        self._model = (model,)  # Hidden from `eval()`, which would change what is trained.
        named = dict(model.named_parameters()) | dict(model.named_buffers())
        self.trained = [name for name, tensor in named.items() if tensor.requires_grad]
        self.others = [name for name in named if name not in self.trained]

    @property
    def state_count(self) -> int:
        return len(self.trained) * (2 if self.momentum else 1) + len(self.others)

    def initial_state(self) -> list[Tensor]:
        named = dict(self._model[0].named_parameters()) | dict(self._model[0].named_buffers())
        state = [named[name].detach().clone() for name in self.trained + self.others]
        return state + [torch.zeros_like(named[name]) for name in self.trained if self.momentum]

    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        rest = list(given)
        weights = {name: rest.pop(0) for name in self.trained}
        others = {name: rest.pop(0) for name in self.others}
        momenta = [rest.pop(0) for _ in self.trained if self.momentum]
        gradients, (loss, others) = torch.func.grad_and_value(self._loss, has_aux=True)(weights, others, rest)
        steps = list(gradients.values())
        if self.momentum:
            steps = momenta = [self.momentum * old + new for old, new in zip(momenta, steps, strict=True)]
        updated = [weight - self.lr * step for weight, step in zip(weights.values(), steps, strict=True)]
        return (loss, *updated, *others.values(), *momenta)

    def _loss(self, weights: Any, others: Any, batch: list[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        others = {name: tensor.clone() for name, tensor in others.items()}  # Batch norm writes to them.
        outputs = torch.func.functional_call(self._model[0], (weights, others), tuple(batch[:-1]))
        return self.loss(outputs, batch[-1]), others
