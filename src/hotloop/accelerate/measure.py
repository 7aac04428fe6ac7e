"""A model's step with and without its kernels: checked against eager PyTorch, then timed in turns."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import torch
from torch import Tensor

from hotloop.bench.networks.copies import copy_of
from hotloop.bench.networks.step import Step, tensors_in
from hotloop.measure.compare import norm_error
from hotloop.measure.race import race_functions
from hotloop.measure.schedstat import thread_times, was_busy
from hotloop.measure.statistics import paired_speedup
from hotloop.support.errors import HotloopError
from hotloop.support.results import brief

EAGER = "eager"
TOLERANCE = {"inference": 1e-4, "training": 2e-3}
"""Of an array's norm. A value that rounds to the other side of a ReLU moves a whole gradient."""
_TURN_S, _LEAST_TURNS = 0.05, 15


def largest_error(results: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """`norm_error` for tensors."""
    if [(each.shape, each.dtype) for each in results] != [(each.shape, each.dtype) for each in expected]:
        return math.inf
    got, wanted = (
        [each.to_dense().double().numpy(force=True) for each in side] for side in (results, expected)
    )
    return norm_error(got, wanted)


def compare_steps(
    name: str,
    model: Any,
    inputs: Any,
    inference: bool,
    backends: Mapping[str, Any],
    seconds: float,
    tolerance: Mapping[str, float] = TOLERANCE,
) -> tuple[list[dict[str, Any]], dict[str, list[float]]]:
    """A row for eager PyTorch and for each backend, and the seconds of the turns of those that are right."""
    torch.compiler.reset()
    steps = {each: Step(name, *copy_of(name, model, inputs), inference) for each in (EAGER, *backends)}
    rows: dict[str, dict[str, Any]] = {
        each: {"backend": each, "status": "ok", "reason": ""} for each in steps
    }
    for each, step in steps.items():
        try:
            step.add_targets()
            if each != EAGER:
                step.compile(backends[each])
            begin = time.perf_counter()
            if not step():
                raise ValueError("the model returns no tensor, so nothing can be compared")
            rows[each]["first_call_s"] = time.perf_counter() - begin
            step()
            if each != EAGER:
                rows[each] |= _checked(step, steps[EAGER], tolerance)
        except Exception as error:  # A model and a compiler can raise anything.
            if each == EAGER:
                raise HotloopError(f"{name}: raised {brief(error)}. Correct the model.") from error
            rows[each] |= {"status": "failed", "reason": brief(error)}
    right = {each: step for each, step in steps.items() if rows[each]["status"] == "ok"}
    before, turn_s = thread_times(os.getpid()), min(_TURN_S, seconds / _LEAST_TURNS)
    turns = race_functions(list(right.values()), _LEAST_TURNS, turn_s, seconds * len(right))
    times = dict(zip(right, turns, strict=True))
    rows[EAGER]["busy"] = was_busy(before)
    for each, own in times.items():
        gain = paired_speedup(times[EAGER], own) if each != EAGER else (1.0, 1.0, 1.0)
        rows[each] |= dict(
            zip(("speedup", "speedup_low", "speedup_high"), gain, strict=True), step_ms=median(own) * 1000
        )
    return list(rows.values()), times


def _checked(step: Step, eager: Step, tolerance: Mapping[str, float]) -> dict[str, Any]:
    """From the same state and random numbers."""
    _follow(step, eager)
    results = []
    for each in (step, eager):
        torch.manual_seed(0)
        results.append(each())
    errors = {
        "a result": largest_error(*results),
        "a buffer or an input": largest_error(_buffers_and_inputs(step), _buffers_and_inputs(eager)),
        "the optimiser's update": _update_error(step, eager),
    }
    worst, error = max(errors.items(), key=lambda each: each[1])
    if error <= tolerance["training" if step.optimiser else "inference"]:
        return {"error": error}
    return {"status": "differs", "reason": f"{worst} is off by {error:.2g} of its norm"}


@torch.no_grad()
def _update_error(step: Step, eager: Step) -> float:
    """From the same gradients too, since AdamW makes a full step out of one that is all rounding."""
    if not step.optimiser:
        return 0.0
    _follow(step, eager)
    before = [each.clone() for each in eager.weights]
    for each in (step, eager):
        with torch.enable_grad():  # As it was compiled.
            each.run_update()
    changes = [
        (ours.where(~ours.isclose(theirs, 4 * torch.finfo(ours.dtype).eps, 0), theirs) - old, theirs - old)
        for ours, theirs, old in zip(step.weights, eager.weights, before, strict=True)
    ]
    ours, theirs = zip(*changes, strict=True)
    return max(largest_error(ours, theirs), largest_error(_moments(step), _moments(eager)))


@torch.no_grad()
def _follow(step: Step, eager: Step) -> None:
    def state(each: Step) -> list[Tensor]:
        gradients = [weight.grad for weight in each.weights if weight.grad is not None]
        return [*each.weights, *gradients, *_moments(each), *_buffers_and_inputs(each)]

    for ours, theirs in zip(state(step), state(eager), strict=True):
        ours.copy_(theirs)


def _moments(step: Step) -> list[Tensor]:
    states = [step.optimiser.state.get(each, {}) for each in step.weights] if step.optimiser else []
    return [state[name] for state in states for name in sorted(state)]


def _buffers_and_inputs(step: Step) -> list[Tensor]:
    """A model may update them."""
    buffers = step.model.buffers() if isinstance(step.model, torch.nn.Module) else ()
    given = tensors_in((*buffers, step.args, step.kwargs))
    dense = [each for each in given if each.layout == torch.strided]
    return [each.detach() for each in dense if all(each.stride())]
