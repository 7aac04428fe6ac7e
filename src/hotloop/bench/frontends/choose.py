"""Finding a model's frontend, and taking from it the arrays that the backends are checked with."""

from typing import Any

import numpy as np

from hotloop.bench.frontends.base import Frontend, Inputs
from hotloop.bench.plugins import BUILT_IN, load_plugin, registered
from hotloop.support.errors import HotloopError
from hotloop.support.progress import warn


def choose_frontend(model: Any, inputs: Inputs) -> tuple[str, Frontend]:
    """Other packages are asked first. NumPy's is asked last, as it takes any function of arrays."""
    known = registered("frontend")
    for name in sorted(known, key=lambda name: (known[name].module.startswith(BUILT_IN), name == "numpy")):
        try:
            frontend = load_plugin("frontend", name)
        except HotloopError as error:
            warn(str(error))
            continue
        if frontend.accepts(model, inputs):
            return name, frontend(model, inputs)
    raise HotloopError(
        f"no frontend takes a {type(model).__name__} with these inputs. Give a model of "
        f"{', '.join(sorted(known))}, and that framework's arrays as its inputs."
    )


def examples(frontend: Frontend) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The inputs and the expected outputs. Refuses a model against which nothing can be checked."""
    inputs, expected = _copies(frontend.arrays()), _copies(frontend.expected())
    if not expected:
        raise HotloopError("the model returns no array. Return what it computes.")
    if odd := [each.dtype for each in inputs + expected if each.dtype.kind not in "biuf"]:
        raise HotloopError(
            f"an input or result is {odd[0]}. Use booleans, integers, or 16- to 64-bit floats."
        )
    if not _same(inputs, frontend.arrays()):
        raise HotloopError("the model writes to its inputs. Have it work on a copy.")
    if not _same(expected, frontend.expected()):
        raise HotloopError("two calls give different results. Take randomness and state out of the model.")
    if any(each.dtype.kind == "f" and 2 * np.isnan(each).sum() > each.size for each in expected):
        raise HotloopError("a result is mostly NaN, which verifies nothing. Give other inputs.")
    if not any(each.any() for each in expected):
        raise HotloopError("every result is zero, which verifies nothing. Give other inputs.")
    return inputs, expected


def require_repeatable(frontend: Frontend, inputs: list[np.ndarray], expected: list[np.ndarray]) -> None:
    """A benchmark calls the model again and again on the inputs as it has left them."""
    if updated := frontend.updated():
        new = dict(zip(updated, expected[-len(updated) :], strict=True))
        if not _same(expected, frontend.evaluate([new.get(n, each) for n, each in enumerate(inputs)])):
            raise HotloopError(
                "the model writes to its inputs, and a second call then gives other results. "
                "Have it write at a place that an input names, or work on a copy."
            )


def _copies(arrays: list[np.ndarray]) -> list[np.ndarray]:
    return [np.array(array, order="C") for array in arrays]


def _same(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    """Up to the order of a parallel sum."""
    return all(
        a.shape == np.shape(b)
        and np.allclose(a, b, 1e-5, 1e-5 * np.abs(a[np.isfinite(a)].astype(float)).max(initial=0), True)
        for a, b in zip(first, second, strict=True)
    )
