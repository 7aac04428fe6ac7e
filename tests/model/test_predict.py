import json
import math
import pickle
import random

import numpy as np
import pytest
import torch

from hotloop.errors import HotloopError
from hotloop.model.predict import CostModel

COPY = "A[i, j] = B[i, j]"


def test_a_prediction_does_not_depend_on_its_batch(make, trained):
    generator = random.Random(0)

    def body(depth):
        return [
            make.nest("ij"[depth % 2], *body(depth + 1))
            if generator.random() < 0.4 - depth / 10
            else make.assign(COPY)
            for _ in range(generator.choice([1, 2, 9]))
        ]

    trees = [make.tree(*body(0)) for _ in range(12)]
    alone = [trained.predict([tree], {"N": 50}, 2)[0] for tree in trees]
    assert trained.predict(trees, {"N": 50}, 2) == pytest.approx(alone, abs=1e-4)
    assert trained.predict([], {}, 2) == []


def test_the_last_loop_access_and_child_of_a_huge_tree_all_count(make, trained):
    def deep(stop):
        return make.tree(make.nest([f"v{n}" for n in range(40)], make.nest("ij", COPY, stop=stop), stop="1"))

    def long(last):
        return make.tree(make.nest("ij", "A[i, j] = " + "B[i, j] + " * 100 + last))

    def wide(last):
        return make.tree(make.nest("t", *[make.nest("j", "x[j] = 0")] * 300, make.nest(last, COPY)))

    for pair in [(deep("2"), deep("N")), (long("C[i, j]"), long("C[j, i]")), (wide("j"), wide("ij"))]:
        first, second = trained.predict(pair, {"N": 2000}, 2)
        assert first < second < math.inf


def test_nests_add_up(make, trained):
    one, many = trained.predict([make.tree(*[make.nest("ij", COPY)] * n) for n in (1, 240)], {"N": 800}, 2)
    assert math.exp(many - one) == pytest.approx(240, rel=0.02)


@pytest.fixture
def saved(trained, tmp_path):
    path = tmp_path / "my modèle.npz"
    trained.save(path)
    return path


def test_a_saved_model_predicts_the_same(trained, saved, examples):
    assert CostModel.load(saved).predict_features(examples[0].trees) == trained.predict_features(
        examples[0].trees
    )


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
        (lambda path: rewrite(path, {"version": 2}), "newer hotloop"),
        (lambda path: rewrite(path, {"features": 0}), "no longer computes"),
        (lambda path: rewrite(path, {"width": 17}), "damaged"),
        (lambda path: rewrite(path, {"width": 10**9}), "damaged"),
        (lambda path: rewrite(path, call_correction=np.float32("nan")), "not all finite"),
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

    rewrite(saved, call_correction=np.array(Touch(), dtype=object))
    with pytest.raises(HotloopError):
        CostModel.load(saved)
    assert not (tmp_path / "ran").exists()
