"""The stages of the `study` target, on the made-up machine."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

from hotloop.costmodel import plugins
from hotloop.costmodel.examples import Example, write_examples
from hotloop.costmodel.features import feature_names
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.predict import CostModel
from hotloop.costmodel.split import SEARCHED
from hotloop.costmodel.train import Settings, train
from hotloop.dataset.merge import stored_programs
from hotloop.experiment.report.figures import draw
from hotloop.experiment.report.table import read_csv, write_versioned
from hotloop.experiment.report.variants import by_size, compare_variants
from hotloop.experiment.workflow.config import complete
from hotloop.experiment.workflow.models import _split, plan_variants, train_model
from hotloop.support.errors import HotloopError
from tests.costmodel.conftest import featurise

ROOT = Path(__file__).parents[2]
PLUGIN = ROOT / "examples/cost_model/plugin.py"


@pytest.fixture(autouse=True)
def no_plugins_stay():
    yield
    for table in (plugins.FEATURES, plugins.NETWORKS, plugins._files):
        table.clear()


def planned(**model):
    config = complete({"model": model}, ROOT / "workflow/schemas/config.schema.yaml", "my.yaml")
    return plan_variants(config["model"], "my.yaml")


@pytest.mark.slow
def test_variants_share_their_test_programs_and_one_table(examples, tmp_path):
    slower = [
        replace(each, cpu="other", seconds=[each.seconds[0], *(3 * s for s in each.seconds[1:])])
        for each in examples
    ]
    slower[0] = replace(slower[0], second_speedups=[1, 2, 3, 4])
    slower[1] = replace(slower[1], second_speedups=[math.nan] * 4)
    write_examples(examples + slower, tmp_path / "features")
    variants = planned(
        fine_tune=False, epochs=25, width=8, learning_rate=0.03, test_share=0.3,
        variants=[
            {"name": "blind", "without": ["threads", "estimate"], "seeds": 2, "epochs": 1},
            {"name": "few", "programs": 5},
            {"name": "here", "machine": "a CPU"},
            {"name": "moved", "machine": "other", "fine_tune": "here", "learning_rate": 0.3},
        ],
    )  # fmt: skip
    folders = {name: [tmp_path / f"{name}{n}" for n in range(own["seeds"])] for name, own in variants.items()}
    for name, settings in variants.items():
        for seed, folder in enumerate(folders[name]):
            folder.mkdir()
            start = [tmp_path / "here0/model.npz"] * (name == "moved")
            train_model(
                settings,
                seed,
                {"dataset": [tmp_path / "features"], "kernels": [], "start": start},
                folder,
                name == "model",
            )
    write_versioned(compare_variants(variants, folders), tmp_path / "variants.csv")
    rows = read_csv(tmp_path / "variants.csv")
    assert rows.columns[0] == "version"

    assert list(rows.loc[rows["judged_on"] == "twice", "variant"]) == ["twice"]
    overall = rows.query("judged_machine == 'all' and judged_on == 'test'").set_index("variant")
    assert list(overall.index) == [*variants, "shipped", "boosted", "linear", "estimate", "random"]
    assert overall["judged"].nunique() == 1 and (overall["programs"]["few"], overall["seeds"]["blind"]) == (
        5,
        2,
    )
    assert (overall["mape_low"] <= overall["mape"]).all() and (overall["mape"] <= overall["mape_high"]).all()
    there = rows[rows["judged_machine"].str.startswith("other")].set_index("variant")["mape"]
    assert there["moved"] < there["here"] / 2
    blind = [CostModel.load(folder / "model.npz") for folder in folders["blind"]]
    assert "threaded" not in blind[0].design.features["loops"]
    assert (blind[0].weights["weight0"] != blind[1].weights["weight0"]).any()
    assert json.loads((tmp_path / "moved0/metrics.json").read_text())["fine_tuned"]

    draw(rows, tmp_path / "drawn")
    assert all(
        (tmp_path / f"drawn{end}.pdf").read_bytes()[:4] == b"%PDF"
        for end in ("", "_ablation", "_learning_curve")
    )
    assert f"{overall['spearman']['few']:.3f}" in (tmp_path / "drawn.tex").read_text()


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"name": "model"}, "already taken"),
        ({"name": "a", "without": ["cache"]}, "group of features `cache`. Choose from: loop"),
        ({"name": "a", "without": list(plugins.GROUPS)}, "no features left"),
        ({"name": "a", "architecture": "deep"}, "architecture `deep`"),
        ({"name": "a", "fine_tune": "a"}, "no earlier variant"),
        ({"name": "estimate"}, "already taken"),
        ({"name": "a", "fine_tune": True, "without": ["caches"]}, "cannot change `without`"),
        ({"name": "a", "fine_tune": "first", "width": 5}, "cannot change `width`"),
        ({"name": "a", "test_share": 0.5}, "unknown key"),
    ],
)
def test_a_bad_variant_is_refused_before_anything_runs(variant, message):
    with pytest.raises(HotloopError, match=f"my.yaml.*{message}"):
        planned(variants=[{"name": "first"}, variant])


def test_a_variant_goes_on_from_the_shipped_model_only_with_its_design():
    variants = [{"name": "same", "without": ["pages"]}, {"name": "wide", "without": ["pages"], "width": 9}]
    found = planned(plugins=[str(PLUGIN)], variants=variants)
    assert [own["fine_tune"] for own in found.values()] == [False, True, False]


def test_the_published_learning_curve_has_one_design():
    curve = by_size(read_csv(ROOT / "results/reference/variants.csv"))
    assert list(curve["variant"]) == ["200_programs", "500_programs", "1400_programs", "one_member"]


def test_a_group_is_left_out_of_every_table():
    names = feature_names(["accesses", "work", "caches", "loop", "threads", "calls"])
    assert (names["accesses"], names["statements"]) == (["written"], ["assignment"])


def test_a_machine_is_chosen_by_whole_words_and_searches_always_train(examples):
    settings = planned(machine="2 threads", test_share=0.5)["model"]
    own = [replace(each, program=f"{SEARCHED}{n}") for n, each in enumerate(examples[:10])]
    own = [replace(each, hardware=Hardware(threads)) for threads in (2, 32) for each in own]
    assert _split(own, settings) == {"train": list(range(10)), "validation": [], "test": []}


def test_no_test_program_has_trained_the_shipped_model(examples):
    names = stored_programs(ROOT / "results/reference/dataset.parquet")[:200]
    own = [replace(examples[0], program=name) for name in names]
    assert _split(own, planned()["model"])["test"]
    with pytest.raises(HotloopError, match="trained the shipped model"):
        _split(own, planned(test_share=0.3)["model"])


def test_the_example_plugin_trains_and_its_model_needs_it(make, tmp_path):
    assert not planned(plugins=[str(PLUGIN)])["model"]["fine_tune"]
    trees = [make.tree(make.nest(order, "A[i, j] = B[i, j]")) for order in ("ij", "ji")]
    features = [featurise(tree, {"N": 600}, Hardware(2)) for tree in trees]
    assert [each.loops[-1, -1] for each in features] == [0, 1]
    example = Example("p", Hardware(2), ["", "swapped"], features, [1e-3, 5e-4])
    model, _ = train([example], [example], Settings("shallow", epochs=150, learning_rate=0.03))
    model.save(tmp_path / "model.npz")
    first, second = CostModel.load(tmp_path / "model.npz").predict(trees, {"N": 600}, Hardware(2))
    assert first - second == pytest.approx(0.69, abs=0.1)
    plugins.FEATURES.clear()
    with pytest.raises(HotloopError, match="`pages` from a plug-in"):
        CostModel.load(tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "defines FEATURES"),
        ("FEATURES = {'caches': print}", "`caches` is taken"),
        ("FEATURES = {'mine': lambda region, hardware: 1 / 0}", "`mine` raised ZeroDivisionError"),
        ("FEATURES = {'mine': lambda region, hardware: {'x': float('nan')}}", "`mine.x` is nan"),
        ("FEATURES = {'mine': lambda region, hardware: {str(len(region.regions)): 1}}", "the same names"),
    ],
)
def test_a_bad_plugin_gets_one_message(make, tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(HotloopError, match=message):
        plugins.load_plugins([tmp_path / "mine.py"])
        featurise(make.tree(make.nest("ij", "A[i, j] = 0")), {"N": 9}, Hardware(1))
