"""Python's control flow and calls compile whole, mean what they do in Python, and serve other sizes."""

import inspect

import numpy as np
import pytest

from tests.jit import language
from tests.jit.kernels import assert_like_python, kernel_of, takes

FUNCTIONS = [
    function
    for function in vars(language).values()
    if inspect.isfunction(function) and list(inspect.signature(function).parameters)[:2] == ["x", "m"]
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_it_means_what_it_does_in_python(function):
    def arguments(size):
        rng = np.random.default_rng(size)
        x, m = rng.random(size + 12), rng.random((size, size + 1))
        return (x, m, language.model_for(x))[: function.__code__.co_argcount]

    loaded = kernel_of(function, arguments(9))
    assert not isinstance(loaded, Exception), loaded
    for size in (9, 3, 45):
        assert takes(loaded, function, arguments(size))
        assert_like_python(loaded, function, lambda size=size: arguments(size))
