"""A model's step with and without its kernels: checked against eager PyTorch, then timed in turns."""

import copy
import math
import time
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import torch
from torch import Tensor

from hotloop.errors import HotloopError
from hotloop.measure.results import brief
from hotloop.measure.statistics import paired_speedup, timed_turn
from hotloop.networks.step import Step

EAGER = "eager"
TOLERANCE = {"inference": 1e-4, "training": 2e-3}
"""Of an array's norm. A value that rounds to the other side of a ReLU moves a whole gradient."""
_TURN_S, _LEAST_TURNS = 0.05, 15


def largest_error(results: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """Relative to each array's norm, or a tenth of the typical one, as some gradients are all noise."""
    if [(each.shape, each.dtype) for each in results] != [(each.shape, each.dtype) for each in expected]:
        return math.inf
    pairs = [
        (got.double(), wanted.double())
        for got, wanted in zip(results, expected, strict=True)
        if wanted.numel()
    ]
    sizes = [float(wanted.nan_to_num(0, 0, 0).square().mean().sqrt()) for _, wanted in pairs]
    errors = [0.0]
    for (got, wanted), size in zip(pairs, sizes, strict=True):
        same = (got == wanted) | (got.isnan() & wanted.isnan())
        difference = float((got - wanted).masked_fill(same, 0).square().mean().sqrt())
        scale = max(size, median(sizes) / 10, 1e-300)
        errors.append(math.inf if math.isnan(difference) else difference / scale)
    return max(errors)


def compare_steps(
    name: str, model: Any, inputs: Any, inference: bool, backends: Mapping[str, Any], seconds: float
) -> list[dict[str, Any]]:
    """A row for eager PyTorch and for each backend. One that fails or differs is not timed."""
    torch.compiler.reset()
    steps = {each: Step(name, *copy.deepcopy((model, inputs)), inference) for each in (EAGER, *backends)}
    rows: dict[str, dict[str, Any]] = {
        each: {"backend": each, "status": "ok", "reason": ""} for each in steps
    }
    for each, step in steps.items():
        try:
            if each != EAGER:
                step.compile(backends[each])
            begin = time.perf_counter()
            step()
            rows[each]["first_call_s"] = time.perf_counter() - begin
            step()
            if each != EAGER:
                rows[each] |= _checked(step, steps[EAGER])
        except Exception as error:  # A model and a compiler can raise anything.
            if each == EAGER:
                raise HotloopError(f"{name}: raised {brief(error)}. Correct the model.") from error
            rows[each] |= {"status": "failed", "reason": brief(error)}
    times: dict[str, list[float]] = {each: [] for each in steps if rows[each]["status"] == "ok"}
    end = time.monotonic() + seconds * len(times)
    while (turn := len(times[EAGER])) < _LEAST_TURNS or time.monotonic() < end:
        for each in list(times)[:: 1 if turn % 2 else -1]:
            times[each].append(timed_turn(steps[each], min(_TURN_S, seconds / _LEAST_TURNS)))
    for each, own in times.items():
        gain = paired_speedup(times[EAGER], own) if each != EAGER else (1.0, 1.0, 1.0)
        rows[each] |= dict(
            zip(("speedup", "speedup_low", "speedup_high"), gain, strict=True), step_ms=median(own) * 1000
        )
    return list(rows.values())


def _checked(step: Step, eager: Step) -> dict[str, Any]:
    """From the same weights and random numbers. A first call would not do, as it runs no kernel yet."""
    if isinstance(step.model, torch.nn.Module):
        step.model.load_state_dict(eager.model.state_dict())
    with torch.no_grad():
        for ours, theirs in zip(*(_tensors(each) for each in (step, eager)), strict=True):
            ours.copy_(theirs)
    results = []
    for each in (step, eager):
        torch.manual_seed(0)
        results.append(each())
    error = largest_error(*results)
    if error <= TOLERANCE["training" if step.optimiser else "inference"]:
        return {"error": error}
    return {"status": "differs", "reason": f"a result is off by {error:.2g} of its norm"}


def _tensors(step: Step) -> list[Tensor]:
    """The inputs, which a model may update."""
    given = (*step.args, *step.kwargs.values())
    return [each for each in given if isinstance(each, Tensor) and all(each.stride())]
