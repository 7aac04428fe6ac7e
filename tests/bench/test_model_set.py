"""`pytest --benchmark`. It asks for right results, and leaves the speeds to `hotloop compare`."""

import os

import pytest

import hotloop


@pytest.mark.model_set
@pytest.mark.parametrize("threads", sorted({1, len(os.sched_getaffinity(0))}))
@pytest.mark.parametrize("model", ["mlp", "cnn", "transformer_block"])
def test_model(model, threads, request):
    rows = hotloop.benchmark(model, request.config.getoption("benchmark_dir"), threads=threads)
    assert {row["backend"]: row["status"] for row in rows} == dict.fromkeys(
        ["eager", "inductor", "hotloop", "iree-cpu", "dace"], "ok"
    )
