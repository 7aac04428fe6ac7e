"""Generated programs convert, stay in bounds, and agree with mlir-runner.

HOTLOOP_TEST_PROGRAMS=500 checks that many, at the generator's default sizes.
"""

import os
import re

import numpy as np
import pytest

from hotloop.forge.config import parse_config
from hotloop.forge.generate import generate
from hotloop.importers.mlir.convert import mlir_to_sdfg

FULL_RUN = os.environ.get("HOTLOOP_TEST_PROGRAMS")
CONFIG = parse_config("" if FULL_RUN else "limit.maxBytes = 1000000\nlimit.work = 2000000")
COUNT, BATCH = int(FULL_RUN or 16), 16


def made_up(text, seed):
    rng = np.random.default_rng(seed)
    low, high = ((0.1, 1.1), (-1, 1))[seed % 2]
    inputs, signature = [], re.search(r"@kernel\(.*", text)[0]
    for sizes, kind, width in re.findall(r"%arg\d+: (?:memref<([\dx]*x))?([fi])(\d+)", signature):
        shape = [int(size) for size in sizes.split("x") if size]
        values = rng.uniform(low, high, shape) if kind == "f" else rng.integers(-3, 10, shape)
        inputs.append(np.asarray(values, f"{kind}{int(width) // 8}")[()])
    return inputs


def differing(ours, expected):
    tolerances = {"float32": 1e-4, "float64": 1e-10}
    return [
        name
        for name, array in expected.items()
        if not np.abs(ours[name] - array).max() <= tolerances.get(array.dtype.name, 0) * np.abs(array).max()
    ]


@pytest.fixture(scope="module")
def program(build_sdfgs):
    batch = {}

    def get(seed):
        if seed not in batch:
            texts = {n: generate(CONFIG, n) for n in range(seed, min(seed + BATCH, COUNT))}
            binaries = build_sdfgs([mlir_to_sdfg(text, f"seed {n}") for n, text in texts.items()], saved=True)
            batch.clear()
            batch.update(zip(texts, zip(texts.values(), binaries, strict=True), strict=True))
        return batch[seed]

    return get


@pytest.mark.parametrize("seed", range(COUNT))
@pytest.mark.slow
def test_agrees_with_mlir_runner(seed, program, mlir_runner, run_converted):
    text, binary = program(seed)
    inputs = made_up(text, seed)
    ours = run_converted(binary, inputs)
    expected = mlir_runner(text, inputs, ours, check_bounds=True)
    outputs = [name for name in ours if not np.array_equal(expected[name], inputs[int(name[3:])])]
    assert outputs
    assert all(np.isfinite(array).all() for array in expected.values())
    assert any(np.count_nonzero(expected[name]) > expected[name].size / 2 for name in outputs)
    assert not differing(ours, expected)
