import math
import tracemalloc
from collections import Counter
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest

from hotloop.costmodel.evaluate import predictions, summary
from hotloop.costmodel.examples import read_examples, write_examples
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.metrics import score
from hotloop.costmodel.predict import CostModel
from hotloop.costmodel.split import split_of
from hotloop.costmodel.train import Settings, train
from hotloop.support.errors import HotloopError

PER_ROW = ("schedules", "features", "seconds")


def test_learns_what_the_estimate_does_not_know(either, examples):
    splits = {"train": examples[:28], "validation": [], "test": examples[32:]}
    result = summary(predictions(either, splits, seed=0), splits)["splits"]
    metrics = result["test"]["metrics"]
    assert (result["test"]["programs"], result["test"]["rows"]) == (8, 32)
    assert result["validation"]["metrics"] is None
    assert metrics["model"]["mape"] < 0.2 < 1 < metrics["estimate"]["mape"]
    assert metrics["boosted"]["mape"] < metrics["estimate"]["mape"] / 2
    assert metrics["model"]["spearman"] == pytest.approx(1)
    assert metrics["model"]["ndcg_at_1"] == 1
    assert metrics["linear"]["spearman"] > metrics["random"]["spearman"]


def test_the_seed_decides_the_model(examples, tmp_path):
    def file(seed):
        train(examples[:8], [], Settings(epochs=2, width=4, seed=seed))[0].save(tmp_path / "model.npz")
        return (tmp_path / "model.npz").read_bytes()

    assert file(1) == file(1) != file(2)


def test_keeps_the_start_when_training_only_hurts(examples):
    shipped = CostModel.load()
    expected = shipped.predict_features(examples[0].features)
    check = replace(examples[0], seconds=[math.exp(time) for time in expected])
    elsewhere = [replace(example, hardware=Hardware(64)) for example in examples[:8]]
    model, curve = train(elsewhere, [check], Settings(epochs=3), shipped)
    assert list(curve["chosen"]) == [True, False, False, False]
    assert model.predict_features(check.features) == expected and model.trained_on == shipped.trained_on


def test_fine_tuning_adapts_the_shipped_model_to_another_machine(examples):
    elsewhere = [replace(example, hardware=Hardware(64)) for example in examples]
    splits = {"train": elsewhere[:28], "test": elsewhere[32:]}
    model, _ = train(splits["train"], elsewhere[28:32], Settings(ranking_weight=0.5), CostModel.load())
    metrics = summary(predictions(model, splits, 0), splits)["splits"]["test"]["metrics"]
    assert metrics["model"]["mape"] < metrics["shipped"]["mape"] / 2
    assert model.trained_on["threads"][1] == 64


def test_nothing_to_train_on_names_the_remedy():
    with pytest.raises(HotloopError, match=r"generator\.programs"):
        train([], [], Settings())


def test_splits_have_their_shares_and_are_the_same_everywhere():
    splits = [split_of(f"program{number}", 0, validation=0.1, test=0.2) for number in range(5000)]
    shares = {name: count / 5000 for name, count in Counter(splits).items()}
    assert shares == pytest.approx({"train": 0.7, "validation": 0.1, "test": 0.2}, abs=0.02)
    assert [number for number in range(20) if splits[number] == "test"] == [1, 4, 15, 17]


def test_metrics_of_a_worked_example():
    rows = pd.DataFrame(
        [("a", True, 1, 1), ("a", False, 2, 3), ("a", False, 4, 2), ("b", True, 1, 1), ("b", False, 0.5, 1)],
        columns=["program", "untransformed", "measured", "guess"],
    )
    # b's prediction is a tie: no correlation, and the mean of both picks.
    expected = {"mape": (0.5 + 0.5 + 1) / 3, "spearman": (0.5 + 0) / 2, "ndcg_at_1": (0.5 + 0.75) / 2}
    assert score(rows, "guess") == pytest.approx(expected)


def test_examples_come_back_whatever_the_shards(examples, tmp_path):
    shards = {tmp_path / "a": examples[3:6], tmp_path / "b": [], tmp_path / "c": examples[:4]}
    for path, shard in shards.items():
        write_examples(shard, path)
    np.testing.assert_equal(list(map(astuple, read_examples(list(shards)))), list(map(astuple, examples[:6])))
    pd.read_parquet(tmp_path / "a").assign(names="others").to_parquet(tmp_path / "a")
    with pytest.raises(HotloopError, match="another hotloop release"):
        read_examples(list(shards))


def test_times_from_two_cpu_types_never_make_one_example(examples, tmp_path):
    slower = replace(examples[0], seconds=[3 * seconds for seconds in examples[0].seconds])
    write_examples([examples[0], slower], tmp_path / "a")
    assert [example.seconds for example in read_examples([tmp_path / "a"])] == [examples[0].seconds]


@pytest.mark.slow
def test_the_memory_of_training_does_not_grow_with_the_features(examples, tmp_path):
    big = replace(examples[0], **{name: 20 * getattr(examples[0], name) for name in PER_ROW})
    paths = [tmp_path / str(number) for number in range(40)]
    for path in paths:
        write_examples([replace(big, program=path.name)], path)

    def peak(count):
        tracemalloc.start()
        train(read_examples(paths[:count], tmp_path), [], Settings(epochs=1, width=4), scratch=tmp_path)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    train(examples[:1], [], Settings(epochs=1, width=4))  # Imports what it needs.
    assert peak(40) < 2 * peak(6)
    assert set(tmp_path.iterdir()) == set(paths)
