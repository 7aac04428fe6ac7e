import json

import dace
import numpy as np
import pytest

from hotloop.forge.config import DEFAULTS, parse_config
from hotloop.forge.generate import generate
from hotloop.programs.load import load_program
from hotloop.programs.profile import generator_config, profile_programs
from hotloop.programs.suite import open_suite
from hotloop.support.errors import HotloopError

Square, Row = dace.float32[40, 40], dace.float32[40]


def smoothing(A: Square, B: Square, steps: dace.int32):
    for _ in range(steps):
        B[1:-1] = A[:-2] + A[2:]


def products(A: Square, B: Square, C: Square):
    for i in range(40):
        for j in range(i):
            for k in range(40):
                C[i, j] += A[i, k] * B[k, j]


def column_sums(A: Square):
    return np.sum(A, axis=0)


def running(x: Row):
    for i in range(1, 40):
        x[i] = np.exp(x[i - 1])


def shuffled(A: Square, B: Square, x: Row, y: dace.float32[80], order: dace.int32[40]):
    for j in range(40):
        for i in range(40):
            B[i, j] = A[j, i] + x[39 - j] + y[2 * j] + x[order[j]]


def profile(*functions):
    return profile_programs(load_program(dace.program(function)) for function in functions)


@pytest.mark.parametrize(
    ("function", "histograms", "means"),
    [
        (
            smoothing,
            {"nest kind": "stencil", "nest depth": "2", "loop extent": "32", "float operator": "add"},
            {"time loop": 1, "triangular": 0},
        ),
        (products, {"nest kind": "contraction", "nest depth": "3"}, {"triangular": 1, "in place": 1}),
        (column_sums, {"nest kind": "reduction", "library node": "Reduce", "reduction axis": "strided"}, {}),
        (running, {"nest kind": "recurrence", "float operator": "exp", "array rank": "1"}, {"time loop": 0}),
        (shuffled, {"nest kind": "elementwise", "working set": "under 32 KiB"}, {"permuted": 1}),
    ],
)
def test_each_kind_of_nest_is_recognised(function, histograms, means):
    found = profile(function)
    assert {title: found["histograms"][title] for title in histograms} == {
        title: {label: 1} for title, label in histograms.items()
    }
    assert {title: found["means"][title] for title in means} == means


def test_access_patterns_and_source_statistics():
    found = profile(shuffled)
    assert set(found["histograms"]["access pattern"]) >= {"transposed", "reversed", "strided", "indirect"}
    assert found["source"]["histograms"]["loop depth"] == {"2": 1}
    assert found["source"]["means"] == {"operators per statement": 3}
    assert profile(column_sums)["source"]["histograms"]["NumPy function"] == {"sum": 1}


def test_programs_weigh_the_same_and_stay_anonymous():
    found = profile_programs([open_suite().load("gray_scott", "tiny"), load_program(dace.program(running))])
    assert found["histograms"]["nest kind"]["recurrence"] == 0.5
    text = json.dumps(found)
    assert json.loads(text) == found and "scott" not in text and "running" not in text


def test_the_generator_follows_the_profile():
    config = parse_config(generator_config(profile(smoothing)))
    assert config["nest.stencil"] > 85 and 0 < config["nest.reduction"] < 5
    assert config["dtype.f32"] > 85 and config["chance.timeLoop"] == 0.9
    assert config["workingSet.l2"] == DEFAULTS["workingSet.l2"]
    assert sum("f32" in generate(config, seed) for seed in range(10)) >= 7


def test_refusals():
    with pytest.raises(HotloopError, match="no programs"):
        profile_programs([])
