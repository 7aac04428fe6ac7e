"""A tree is saved and loaded as data."""

import json
from dataclasses import replace

import numpy as np
import pytest

from hotloop.importers.sdfg import lift
from hotloop.programs.suite import open_suite
from hotloop.support.errors import HotloopError
from hotloop.tree.expr import Const, Load
from hotloop.tree.nodes import Array, Assign, Call
from hotloop.tree.stored import load, save
from hotloop.tree.walk import first_line, walk
from tests.schedule.test_random_walks import walk_from
from tests.tree.notation import tree_of


def again(tree, folder):
    save(tree, folder / "tree.json")
    return load(folder / "tree.json")


def test_scheduled_trees_come_back_equal(tmp_path):
    for seed in range(8):
        assert again(tree := walk_from(seed)[1].tree, tmp_path) == tree


def test_calls_and_source_lines_come_back(tmp_path):
    trees = (lift(open_suite(None).load(name, "S").sdfg) for name in open_suite(None).names)
    tree = next(each for each in trees if any(isinstance(node, Call) for node, _ in walk(each.body)))
    loaded = again(tree, tmp_path)
    assert loaded == tree and loaded.loop_names == tree.loop_names
    assert first_line(loaded.body) == first_line(tree.body) is not None


def test_constants_keep_every_bit(tmp_path):
    numbers = (-0.0, float("inf"), float("nan"), 5e-324, 0.1)
    body = tuple(Assign(Load("s"), Const(number)) for number in numbers)
    table = Array("int8", (Const(2),), "constant", value=np.array([-1, 7], np.int8))
    tree = replace(tree_of("s = 0"), body=body, arrays={"s": Array("float64", ()), "table": table})
    loaded = again(tree, tmp_path)
    assert [repr(node.value.value) for node in loaded.body] == list(map(repr, numbers))
    np.testing.assert_array_equal(loaded.arrays["table"].value, table.value, strict=True)


@pytest.mark.parametrize("old, new", [('"Loop"', '"Spiral"'), ('"array": "x"', '"array": "z"'), ("}", "")])
def test_a_damaged_file_is_named(tmp_path, old, new):
    save(tree_of("for i in 0:N\n  x[i] = 1"), path := tmp_path / "tree.json")
    path.write_text(json.dumps(json.loads(path.read_text())).replace(old, new))
    with pytest.raises(HotloopError, match=r"tree\.json: not a loop tree"):
        load(path)
