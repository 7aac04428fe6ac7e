from dataclasses import replace

import dace
import numpy as np
import pandas as pd
import pytest

import hotloop
from hotloop.costmodel.predict import CostModel
from hotloop.costmodel.replay import searched_examples
from hotloop.dataset.searches import Search
from hotloop.experiment.cold import cold_cache
from hotloop.experiment.report.figures import draw
from hotloop.experiment.report.searches import compare_searches
from hotloop.experiment.searches import race_searches
from hotloop.experiment.workflow.evaluated import signatures
from hotloop.experiment.workflow.kernels import Kernel
from hotloop.experiment.workflow.models import search_files
from hotloop.measure.build import BINARIES
from hotloop.measure.c_build import OBJECTS
from hotloop.measure.calibration import CALIBRATIONS
from hotloop.programs.kernels.layers import layer_norm
from hotloop.programs.load import load_program
from hotloop.schedule.sampling import planner_for
from hotloop.schedule.space import Space
from hotloop.support.errors import HotloopError
from hotloop.support.isolation import run_isolated

N = dace.symbol("N")
TIMES = {
    ("measure", 15): 8,
    ("measure", 60): 2,
    ("hybrid", 15): 4,
    ("hybrid", 60): 1,
    ("model", 2): 2.5,
    ("estimate", 2): 5,
    ("first", 0): 10,
}


@dace.program
def columns(a: dace.float64[N, N]):
    for j in range(N):
        for i in range(N):
            a[i, j] = 2 * a[i, j] + 1


def test_ratios_are_paired_by_kernel_and_a_failed_race_is_counted(tmp_path):
    rows = pd.DataFrame(
        {"suite": "s", "kernel": f"k{size}", "search": name, "seed": seed, "median_ms": size * time}
        | {"budget": budget, "seconds": 2, "candidates": 100, "ranking_s": 0.5, "failed": False}
        for size in (1, 30, 900)
        for seed in (0, 1)
        for (name, budget), time in TIMES.items()
    )
    rows.loc[len(rows)] = {
        "suite": "s",
        "kernel": "lost",
        "search": "all",
        "budget": 0,
        "seed": 0,
        "failed": True,
    }
    table = compare_searches(rows)
    for column in ("speed", "low", "high", "median"):
        np.testing.assert_allclose(table[column], [2, 2, 0.5, 0.25, 5, 0.4, 4, 2])
    draw(rows, tmp_path / "searches")
    costs = pd.read_csv(tmp_path / "searches_costs.csv").set_index("search")
    assert (
        costs["ranked_per_s"]["model, 2 s"],
        costs["planned_per_s"]["model, 2 s"],
        costs["failed"]["all"],
    ) == (
        200,
        50,
        1,
    )


@pytest.mark.slow
def test_a_search_leaves_its_measurements_to_learn_from(tmp_path):
    result = hotloop.tune(
        columns, tmp_path / "out", symbols={"N": 300}, max_candidates=4, threads=2, progress=False
    )
    (file,) = search_files([tmp_path], "config")
    (example,) = searched_examples([tmp_path / file])
    assert (
        example.seconds == [each["score_s"] for each in result.candidates] and example.hardware.threads == 2
    )
    predicted = np.exp(CostModel.load().predict_features(example.features))
    np.testing.assert_allclose(predicted, [each["predicted_s"] for each in result.candidates], rtol=1e-4)


@pytest.mark.slow
def test_a_search_of_a_suites_kernel_trains_nothing_at_any_size(tmp_path):
    kernel = Kernel("bundled", "layer_norm", "S")
    start = planner_for(Space(load_program(layer_norm, {"N": 7, "D": 5}))).start.tree
    (file := tmp_path / "any").write_text(
        Search(start, {"N": 7, "D": 5}, {"cpu": "", "threads": 1}, {}).to_json()
    )
    with pytest.raises(HotloopError, match=r"kernel layer_norm.*must not train"):
        list(searched_examples([file], kernels=signatures([kernel])))
    assert not list(searched_examples([file], kernels=signatures([replace(kernel, name="wave_2d")])))


@pytest.mark.slow
def test_searches_are_raced_at_each_budget():
    seconds = {"measure": [0.01, 2], "hybrid": [2], "model": [1]}
    rows = race_searches(load_program(columns, {"N": 300}), CostModel.load(), seconds, 1, 2)
    assert list(rows["search"]) == ["measure", "measure", "hybrid", "model", "estimate", "first"]
    assert not rows["failed"].any() and (rows["median_ms"] > 0).all()
    assert rows["candidates"][0] <= 2 and rows["candidates"][5] == 1 < rows["candidates"][3]


def test_a_cold_search_finds_no_binary_of_another_and_leaves_none():
    caches = BINARIES, OBJECTS, CALIBRATIONS

    def work(name):
        with cold_cache():
            yield [cache.read("earlier") for cache in caches]
            BINARIES.write(name, b"2")

    for cache in caches:
        cache.write("earlier", b"1")
    assert run_isolated(work, ["later"], 1, 60)[0].values == [[None, None, b"1"]]
    assert (BINARIES.read("earlier"), BINARIES.read("later")) == (b"1", None)
