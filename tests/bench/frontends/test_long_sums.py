"""Sums of many floats, which drift or stall if each is added to one running total."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import hotloop


def test_numpy():
    def sums(x, rows, halves):
        return x.sum(), x @ x, x.std(), rows.mean(1, keepdims=True), rows.sum((0, 2)), halves.sum()

    shapes = {(300_007,): "float32", (2, 3, 70_001): "float32", (9000,): "float16"}
    compiled = hotloop.compile(sums, tuple(np.ones(*each) for each in shapes.items()))
    given = [np.full(shape, 0.7, dtype) for shape, dtype in shapes.items()]
    given[0][::2] = 0.1
    for got, exact in zip(compiled(*given), sums(*map(np.float64, given)), strict=True):
        np.testing.assert_allclose(got, exact, 1e-3 if got.dtype == np.float16 else 2e-5)


@pytest.mark.slow
def test_numpy_multiplies_float16_matrices_in_float32():
    x = np.ones((2, 5000), np.float16)
    assert (
        hotloop.compile(lambda x: x @ x.T, (np.eye(*x.shape, dtype=x.dtype),))(x)[0].tolist()
        == [[5000, 5000]] * 2
    )


def test_pytorch():
    def sums(x):
        return functional.mse_loss(x, -x), x.sum(), x.mean((0, -1), keepdim=True), x.sum(1)

    x = torch.full((7, 3, 30_011), 0.7)
    for got, exact in zip(hotloop.compile(sums, (torch.ones_like(x),))(x), sums(x.double()), strict=True):
        np.testing.assert_allclose(got, exact.float(), 2e-5, strict=True)


@pytest.mark.slow
def test_norms_of_values_far_from_zero():
    def norms(x, weight):
        return functional.layer_norm(x, x.shape[1:]), functional.group_norm(x, 2, weight, -weight)

    x, weight = torch.randn(1, 4, 40_000, generator=torch.Generator().manual_seed(0)), torch.arange(4.0)
    compiled = hotloop.compile(norms, (x, weight))
    for got, exact in zip(
        compiled(x + 1000, weight), norms((x + 1000).double(), weight.double()), strict=True
    ):
        np.testing.assert_allclose(got, exact, atol=2e-3)
