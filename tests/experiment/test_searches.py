import json

import dace
import numpy as np
import pandas as pd
import pytest

import hotloop
from hotloop.costmodel.predict import CostModel
from hotloop.costmodel.replay import searched_examples
from hotloop.experiment.modes import failed_search
from hotloop.experiment.report.figures import draw
from hotloop.experiment.report.searches import compare_searches
from hotloop.experiment.searches import race_searches
from hotloop.experiment.workflow.models import search_files
from hotloop.programs.load import load_program
from hotloop.support.errors import HotloopError

N = dace.symbol("N")
TIMES = {"measure": 2, "hybrid": 1, "hybrid-short": 4, "model": 2.5, "estimate": 5, "first": 10}


@dace.program
def columns(a: dace.float64[N, N]):
    for j in range(N):
        for i in range(N):
            a[i, j] = 2 * a[i, j] + 1


def test_ratios_are_paired_by_kernel_and_a_failed_race_is_counted(tmp_path):
    rows = pd.DataFrame(
        {"suite": "s", "kernel": f"k{size}", "search": name, "seed": seed, "median_ms": size * time}
        | {"seconds": 2, "candidates": 100, "ranking_s": 0.5, "failed": False}
        for size in (1, 30, 900)
        for seed in (0, 1)
        for name, time in TIMES.items()
    )
    rows.loc[len(rows)] = {"suite": "s", "kernel": "lost", "search": "all", "seed": 0, "failed": True}
    table = compare_searches(rows)
    for column in ("speed", "low", "high", "median"):
        np.testing.assert_allclose(table[column], [0.5, 2, 5, 0.4, 4, 2])
    draw(rows, tmp_path / "searches")
    costs = pd.read_csv(tmp_path / "searches_costs.csv").set_index("search")
    assert (costs["ranked_per_s"]["model"], costs["planned_per_s"]["model"], costs["failed"]["all"]) == (
        200,
        50,
        1,
    )


@pytest.mark.slow
def test_a_search_joins_a_race_and_leaves_its_measurements_to_learn_from(tmp_path):
    result = hotloop.tune(
        columns, tmp_path / "out", symbols={"N": 300}, max_candidates=4, threads=2, progress=False
    )
    (file,) = search_files([tmp_path], ["other"], "config")
    (example,) = searched_examples([tmp_path / file])
    assert (
        example.seconds == [each["score_s"] for each in result.candidates] and example.hardware.threads == 2
    )
    predicted = np.exp(CostModel.load().predict_features(example.features))
    np.testing.assert_allclose(predicted, [each["predicted_s"] for each in result.candidates], rtol=1e-4)
    with pytest.raises(HotloopError, match="must not train"):
        search_files([tmp_path], ["out"], "config")

    results = {
        ("hybrid", 0): json.loads((tmp_path / "out/result.json").read_text()),
        ("measure", 0): failed_search(1),
    }
    rows = race_searches(load_program(columns, {"N": 300}), results, CostModel.load(), 1, 2).set_index(
        "search"
    )
    assert dict(rows["failed"]) == {name: name == "measure" for name in TIMES if name != "hybrid-short"}
    assert (rows["median_ms"] > 0).all() and rows["candidates"]["first"] == 1 < rows["candidates"]["model"]
