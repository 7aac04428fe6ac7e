"""The arguments of a call of a compiled model, as the arrays that its backend takes."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from hotloop.bench.frontends.base import Inputs
from hotloop.support.errors import HotloopError


def arrays_in(example: Inputs, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """In the order of the example's. Positional arguments of another form are taken to be just these."""
    if args and kwargs:
        raise HotloopError("The call has positional and keyword arguments. Give them as in the example.")
    if kwargs:
        return _matched(example, kwargs, "The call")
    with suppress(HotloopError):
        return _matched(example, args, "The call")
    return list(args)


def _matched(example: Any, given: Any, where: str) -> list[Any]:
    if hasattr(example, "shape"):
        return [given]
    if is_dataclass(example) and type(given) is type(example) and not isinstance(example, dict):
        example, given = vars(example), vars(given)
    if isinstance(example, dict) and isinstance(given, dict) and example.keys() == given.keys():
        return [x for key in example for x in _matched(example[key], given[key], f"`{key}`")]
    if isinstance(example, tuple | list) and isinstance(given, tuple | list) and len(example) == len(given):
        return [x for pair in zip(example, given, strict=True) for x in _matched(*pair, where)]
    if isinstance(example, dict | tuple | list) or type(example) is not type(given) or example != given:
        raise HotloopError(f"{where} differs from the example in more than its arrays. Give it as compiled.")
    return []


def is_narrow(value: Any) -> bool:
    return str(getattr(value, "dtype", "")) == "torch.bfloat16"


def as_array(number: int, value: Any, narrow: bool) -> np.ndarray:
    """Where the example is `narrow`, it becomes float32."""
    if np.ma.is_masked(value):
        raise HotloopError(f"Input {number} has a mask, which would be ignored. Give a plain array.")
    if narrow and not is_narrow(value):
        raise HotloopError(f"Input {number} is no bfloat16 tensor. Give one like the example's.")
    try:
        value = value.float() if narrow else value
        return np.asarray(value.detach() if hasattr(value, "detach") else value, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise HotloopError(
            f"Input {number} is no plain array ({error}). Give one like the example's."
        ) from None


def _memory(value: Any) -> np.ndarray:
    """An array on the same bytes."""
    if hasattr(value, "detach"):
        import torch

        value = value.detach().view(torch.int16) if is_narrow(value) else value.detach()
    return np.asarray(value)


def require_apart(given: Sequence[Any], updated: Collection[int]) -> None:
    """The backend works on copies, so an update would not show in another input."""
    for number in updated:
        if any(
            np.shares_memory(_memory(given[number]), _memory(x)) for n, x in enumerate(given) if n != number
        ):
            raise HotloopError(f"Input {number} is updated, and shares memory with another. Give a copy.")


def overwrite(target: Any, new: np.ndarray) -> None:
    if hasattr(target, "detach"):
        import torch

        target.detach().copy_(torch.from_numpy(new))
    else:
        target[...] = new
