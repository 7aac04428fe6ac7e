import json
import math
import pickle
import random

import numpy as np
import pytest
import torch

from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.predict import SHIPPED, CostModel
from hotloop.support.errors import HotloopError

TWO = Hardware(2)
COPY = "A[i, j] = B[i, j]"


def test_a_prediction_does_not_depend_on_its_batch(make, either):
    generator = random.Random(0)

    def body(depth):
        return [
            make.nest("ij"[depth % 2], *body(depth + 1))
            if generator.random() < 0.4 - depth / 10
            else make.assign(COPY)
            for _ in range(generator.choice([1, 2, 9]))
        ]

    trees = [make.tree(*body(0)) for _ in range(12)]
    alone = [either.predict([tree], {"N": 50}, TWO)[0] for tree in trees]
    assert either.predict(trees, {"N": 50}, TWO) == pytest.approx(alone, abs=1e-4)
    assert either.predict([], {}, TWO) == []


def test_the_last_loop_access_and_child_of_a_huge_tree_all_count(make, trained):
    def deep(stop):
        return make.tree(make.nest([f"v{n}" for n in range(40)], make.nest("ij", COPY, stop=stop), stop="1"))

    def long(last):
        return make.tree(make.nest("ij", "A[i, j] = " + "B[i, j] + " * 100 + last))

    def wide(last):
        return make.tree(make.nest("t", *[make.nest("j", "x[j] = 0")] * 300, make.nest(last, COPY)))

    for pair in [(deep("2"), deep("N")), (long("C[i, j]"), long("C[j, i]")), (wide("j"), wide("ij"))]:
        first, second = trained.predict(pair, {"N": 2000}, TWO)
        assert first < second < math.inf


def test_nests_add_up(make, trained):
    one, many = trained.predict([make.tree(*[make.nest("ij", COPY)] * n) for n in (1, 240)], {"N": 800}, TWO)
    assert math.exp(many - one) == pytest.approx(240, rel=0.02)


@pytest.fixture
def saved(trained, tmp_path):
    path = tmp_path / "my modèle.npz"
    trained.save(path)
    return path


def test_a_saved_model_predicts_the_same(either, tmp_path, examples):
    either.save(tmp_path / "model.npz")
    loaded, trees = CostModel.load(tmp_path / "model.npz"), examples[0].features
    assert loaded.predict_features(trees) == either.predict_features(trees)
    assert loaded.trained_on["threads"] == [2, 2]


def test_numpy_computes_what_torch_trained(trained, examples):
    network, trees = trained.design.network(trained.weights).eval(), examples[0].features
    expected = network(network.batch(trees)).trees.mean(0).tolist()
    assert trained.predict_features(trees) == pytest.approx(expected, abs=1e-4)


def test_a_model_takes_its_features_by_name(trained, saved, examples):
    """So one from a release with fewer features, or with another order, goes on working."""
    names = trained.design.features
    inputs = {name: trained.weights[name][::-1] for name in ("low", "high", "mean", "scale")}
    rewrite(
        saved,
        {"features": names | {"loops": names["loops"][::-1]}},
        weight0=trained.weights["weight0"][:, ::-1],
        **inputs,
    )
    trees = examples[0].features
    assert CostModel.load(saved).predict_features(trees) == pytest.approx(
        trained.predict_features(trees), abs=1e-4
    )


def test_the_shipped_model_is_small_and_knows_the_usual_choices(make):
    assert SHIPPED.stat().st_size < 5e6

    def ranked(size, *nests):
        times = CostModel.load().predict([make.tree(nest) for nest in nests], {"N": size}, TWO)
        return times == sorted(times)

    heavy = "A[i, j] = exp(B[i, j])"
    assert ranked(1000, make.nest("ij", COPY), make.nest("ji", COPY))
    assert ranked(500, make.nest("ij", heavy, parallel=True), make.nest("ij", heavy))
    assert ranked(50, make.nest("ij", COPY), make.nest("i", make.nest("j", COPY, parallel=True)))


def test_says_how_a_machine_differs_from_the_training_ones(trained):
    assert TWO.outside(trained.trained_on) == []
    assert Hardware(16, l2_bytes=2**21).outside(trained.trained_on | {"threads": [1, 2]}) == [
        "16 threads (trained on 1 to 2)",
        "2 MiB of L2 cache (trained on 512 KiB)",
    ]


def rewrite(path, header=None, **changes):
    arrays = dict(np.load(path))
    arrays["header"] = np.array(json.dumps(json.loads(str(arrays["header"])) | (header or {})))
    np.savez(path, **arrays | changes)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "no such model"),
        (lambda path: path.write_bytes(b""), "not a hotloop cost model"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (flip_a_byte, "damaged"),
        (lambda path: torch.save({"weight": torch.ones(2)}, path), "not a hotloop cost model"),
        (lambda path: path.write_bytes(pickle.dumps({})), "not a hotloop cost model"),
        (lambda path: rewrite(path, {"version": 3}), "newer hotloop"),
        (lambda path: rewrite(path, {"features": {"loops": ["novel"]}}), "newer hotloop"),
        (lambda path: rewrite(path, {"features": {"loops": ["mine.x"]}}), "`mine` from a plug-in"),
        (lambda path: rewrite(path, {"architecture": "mine"}), "`mine` from a plug-in"),
        (lambda path: rewrite(path, {"width": 17}), "damaged"),
        (lambda path: rewrite(path, {"width": 10**9}), "damaged"),
        (lambda path: rewrite(path, bias2=np.full((2, 1, 11), np.nan)), "not all finite"),
    ],
)
def test_a_bad_file_gets_one_message(saved, damage, message):
    damage(saved)
    with pytest.raises(HotloopError, match=message) as error:
        CostModel.load(saved)
    assert str(saved) in str(error.value)


def test_loading_unpickles_nothing(saved, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    rewrite(saved, bias2=np.array(Touch(), dtype=object))
    with pytest.raises(HotloopError):
        CostModel.load(saved)
    assert not (tmp_path / "ran").exists()
