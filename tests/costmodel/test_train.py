import math
import tracemalloc
from collections import Counter
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest

from hotloop.costmodel.evaluate import predictions, summary
from hotloop.costmodel.examples import Example, read_examples, write_examples
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.metrics import METRICS, score, with_intervals
from hotloop.costmodel.predict import CostModel
from hotloop.costmodel.split import split_of
from hotloop.costmodel.train import Settings, train
from hotloop.support.errors import HotloopError
from tests.costmodel.conftest import featurise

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
        train(examples[:8], examples[8:9], Settings(epochs=2, width=4, seed=seed))[0].save(
            tmp_path / "model.npz"
        )
        return (tmp_path / "model.npz").read_bytes()

    assert file(1) == file(1) != file(2)


def test_keeps_the_start_when_training_only_hurts(examples):
    shipped = CostModel.load()
    expected = shipped.predict_features(examples[0].features)
    check = replace(examples[0], seconds=[math.exp(time) for time in expected])
    elsewhere = [replace(example, hardware=Hardware(64)) for example in examples[:8]]
    model, curve = train(elsewhere, [check], Settings(epochs=3), shipped)
    assert list(curve["chosen"]) == [True, False, False, False]
    assert model.predict_features(check.features) == expected
    assert not Hardware(64).outside(model.trained_on)  # Or a search would advise this fine-tuning again.


def test_fine_tuning_adapts_the_shipped_model_to_another_machine(examples):
    elsewhere = [replace(example, hardware=Hardware(64)) for example in examples]
    splits = {"train": elsewhere[:28], "test": elsewhere[32:]}
    model, _ = train(splits["train"], elsewhere[28:32], Settings(ranking_weight=0.5), CostModel.load())
    metrics = summary(predictions(model, splits, 0), splits)["splits"]["test"]["metrics"]
    assert metrics["model"]["mape"] < metrics["shipped"]["mape"] / 2
    assert model.trained_on["threads"][1] == 64


def test_fine_tuning_starts_from_the_same_function_where_an_input_first_varies(examples):
    shipped = CostModel.load()
    weights = {name: value.copy() for name, value in shipped.weights.items()}
    weights["low"], weights["high"] = weights["mean"].copy(), weights["mean"].copy()
    network = shipped.design.network(weights).eval()
    batch = network.batch(examples[0].features)
    before = network(batch).trees.detach()
    network.meet([example.features for example in examples], first=False)
    np.testing.assert_allclose(network(batch).trees.detach(), before, rtol=1e-5)


def test_nothing_to_train_on_names_the_remedy():
    with pytest.raises(HotloopError, match=r"generator\.programs"):
        train([], [], Settings())


def test_an_empty_validation_split_is_an_error(examples):
    with pytest.raises(HotloopError, match="validation_share"):
        train(examples, [], Settings())


def test_the_times_of_nests_tell_which_is_the_slow_one(make):
    """The totals alone cannot, as every program has both nests."""
    nests = make.nest("ij", "A[i, j] = B[i, j] + 1"), make.nest("ij", "C[i, j] = B[i, j] * B[i, j]")

    def learnt(shares):
        features = [[featurise(make.tree(*nests), {"N": size}, Hardware(2))] for size in range(50, 70)]
        examples = [
            Example(str(n), Hardware(2), [""], own, [3 * own[0].seconds.sum()], nests=[np.array(shares)])
            for n, own in enumerate(features)
        ]
        model, _ = train(examples, examples, Settings(epochs=150, width=8, learning_rate=0.02, dropout=0))
        return model.shares(features[0][0])[1][features[0][0].nests == 0].sum()

    assert learnt([0.1, 0.9]) < 0.25 < 0.75 < learnt([0.9, 0.1])


def test_a_second_measurement_gives_the_ceiling(trained, examples):
    speedups = [examples[0].seconds[0] / seconds for seconds in examples[0].seconds]
    twice = replace(examples[0], second_speedups=[1, *(1.1 * each for each in speedups[1:3]), math.nan])
    splits = {"train": [twice, *examples[1:20]], "test": examples[32:]}
    ceiling = summary(predictions(trained, splits, 0), splits)["ceiling"]
    assert (ceiling["programs"], ceiling["mape"], ceiling["spearman"]) == pytest.approx((1, 0.1, 1))


def test_splits_have_their_shares_and_are_the_same_everywhere():
    splits = [split_of(f"program{number}", validation=0.1, test=0.2) for number in range(5000)]
    shares = {name: count / 5000 for name, count in Counter(splits).items()}
    assert shares == pytest.approx({"train": 0.7, "validation": 0.1, "test": 0.2}, abs=0.02)
    assert [number for number in range(20) if splits[number] == "test"] == [1, 4, 15, 17]


def test_metrics_of_a_worked_example():
    rows = pd.DataFrame(
        [("a", True, 1, 1), ("a", False, 2, 3), ("a", False, 4, 2), ("b", True, 1, 1), ("b", False, 0.5, 1)],
        columns=["program", "untransformed", "measured", "guess"],
    ).assign(machine="one")
    # b's prediction is a tie: no correlation, and the mean of both picks.
    expected = {"mape": (0.5 + 0.5 + 1) / 3, "spearman": (0.5 + 0) / 2, "ndcg_at_1": (0.5 + 0.75) / 2}
    assert score(rows, "guess") == pytest.approx(expected | {"near_spearman": None})
    # Of five schedules, three are within a factor of two of the best, and those are in the wrong order.
    near = pd.DataFrame(
        {"measured": [1, 2, 6, 7, 8], "guess": [1, 2, 9, 8, 7], "program": "a", "machine": "one"}
    )
    scores = score(near.assign(untransformed=near["measured"] == 1), "guess")
    assert (scores["spearman"], scores["near_spearman"]) == pytest.approx((0.6, -1))


def test_an_interval_covers_the_programs_and_the_seeds():
    def table(errors):
        return pd.DataFrame({"program": range(len(errors)), "rows": 1, **dict.fromkeys(METRICS, errors)})

    same, spread = table([0.2] * 100), table(np.tile([0.1, 0.3], 50))
    ends = [
        [with_intervals(each)[f"mape{end}"] for end in ("_low", "", "_high")]
        for each in ([same], [spread], [same, table([0.4] * 100)], [pd.concat([spread] * 4)])
    ]
    np.testing.assert_allclose(
        ends, [[0.2, 0.2, 0.2], [0.18, 0.2, 0.22], [0.2, 0.3, 0.4], [0.18, 0.2, 0.22]], atol=0.004
    )
    assert math.isnan(with_intervals([table([0.2])])["mape_low"])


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
    write_examples([examples[0], replace(slower, cpu="other"), slower], tmp_path / "a")
    assert [each.seconds for each in read_examples([tmp_path / "a"])] == [examples[0].seconds, slower.seconds]


@pytest.mark.slow
def test_the_memory_of_training_does_not_grow_with_the_features(examples, tmp_path):
    big = replace(examples[0], **{name: 20 * getattr(examples[0], name) for name in PER_ROW})
    paths = [tmp_path / str(number) for number in range(40)]
    for path in paths:
        write_examples([replace(big, program=path.name)], path)

    def peak(count):
        tracemalloc.start()
        train(
            read_examples(paths[:count], tmp_path),
            examples[:1],
            Settings(epochs=1, width=4),
            scratch=tmp_path,
        )
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    train(examples[:1], examples[:1], Settings(epochs=1, width=4))  # Imports what it needs.
    assert peak(40) < 2 * peak(6)
    assert set(tmp_path.iterdir()) == set(paths)
