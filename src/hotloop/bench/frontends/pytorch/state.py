"""Running the caller's model without changing it."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from hotloop.support.errors import HotloopError


def for_inference(model: nn.Module) -> nn.Module:
    """A copy in `eval()` mode. Restoring flags would not do: `eval()` and `forward` can change anything."""
    computed: dict[int, Any] = {}
    attributes = [value for module in model.modules() for value in vars(module).values()]
    for value in (*attributes, *model.buffers()):
        if isinstance(value, Tensor) and not value.is_leaf:  # `deepcopy` refuses these.
            computed[id(value)] = value.detach().clone()
    try:
        return copy.deepcopy(model, dict(computed)).eval()
    except (TypeError, RuntimeError, copy.Error):
        return _copied_by_parts(model, computed).eval()


def _copied_by_parts(model: nn.Module, memo: dict[int, Any]) -> nn.Module:
    """Shares the attributes that cannot be copied, such as locks."""
    for module in model.modules():
        memo[id(module)] = object.__new__(type(module))
    for module in model.modules():
        for name, value in vars(module).items():
            trial = dict(memo)
            with suppress(TypeError, RuntimeError, copy.Error):
                value, memo = copy.deepcopy(value, trial), trial
            vars(memo[id(module)])[name] = value
    return memo[id(model)]


@contextmanager
def buffers_kept() -> Iterator[None]:
    """Undoes and refuses changes to the buffers of the modules that a function calls."""
    before: dict[tuple[nn.Module, str], tuple[Tensor, Tensor]] = {}
    thread = threading.get_ident()

    def note(module: nn.Module, _: Any) -> None:
        for name, buffer in module.named_buffers(recurse=False):
            if threading.get_ident() == thread and (module, name) not in before:
                before[module, name] = buffer, buffer.clone()

    changed = []
    try:
        with nn.modules.module.register_module_forward_pre_hook(note):
            yield
    finally:
        for (module, name), (buffer, saved) in before.items():
            if getattr(module, name) is not buffer or not torch.allclose(buffer, saved, 0, 0, True):
                setattr(module, name, buffer.copy_(saved))
                changed.append(name)
    if changed:
        raise HotloopError(
            f"the model changes its buffer {changed[0]}. Call `eval()` first, or pass state in and return it."
        )
