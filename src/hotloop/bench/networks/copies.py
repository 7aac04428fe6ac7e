"""Copies of a model that share no state, so that each can be trained by itself."""

import copy
import random
from typing import Any

import numpy as np
import torch

from hotloop.bench.networks.load import build_network


def copy_of(name: str, model: Any, inputs: Any) -> tuple[Any, Any]:
    """Where `deepcopy` does not do, the function that `name` gives is called again, from the same seeds."""
    if not _has_closure(model):
        try:
            return copy.deepcopy((model, inputs))
        except (TypeError, RuntimeError):
            pass  # It holds a lock, a module of Python's or a tensor that autograd has computed.
    states = random.getstate(), np.random.get_state()
    try:
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        return build_network(name)
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _has_closure(model: Any) -> bool:
    """A copy's closure would still refer to the original's weights."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return any(getattr(each, "__closure__", None) for module in modules for each in vars(module).values())
