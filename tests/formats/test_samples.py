"""Every release opens the samples of earlier format versions, and refuses a newer one. Never edit these."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from hotloop.accelerate.run import read_result
from hotloop.accelerate.store import read_entry
from hotloop.bench.frontends.pickled import load_model
from hotloop.bench.networks import bundled
from hotloop.bench.record import Record
from hotloop.bench.table import read_table as read_bench
from hotloop.costmodel.predict import CostModel
from hotloop.dataset.searches import read_search
from hotloop.dataset.store import read_records
from hotloop.dataset.table import read_table
from hotloop.experiment.report.accelerate import render
from hotloop.experiment.report.run import read_tuning
from hotloop.experiment.report.table import mean_by_mode, mean_speedup, read_csv
from hotloop.experiment.workflow.config import complete
from hotloop.experiment.workflow.generation import fit_generator
from hotloop.experiment.workflow.home import workflow_folder
from hotloop.experiment.workflow.manifest import read_runs
from hotloop.schedule.schedule import Schedule
from hotloop.support.errors import HotloopError
from hotloop.trace.et.file import read_trace
from hotloop.trace.pytorch.linked import read_linked
from hotloop.tree.stored import load as load_tree
from hotloop.tree.text import show_tree

V1 = Path(__file__).with_name("v1")
SCHEMA = workflow_folder() / "workflow" / "schemas" / "config.schema.yaml"
READERS = {
    "dataset.parquet": read_table,
    "measurements.jsonl": read_records,
    "measurements.json": read_search,
    "model.npz": CostModel.load,
    "profile.json": fit_generator,
    "tuned/schedule.json": Schedule.read,
    "tuned/result.json": lambda path: read_tuning(path.parent),
    "comparison.csv": read_csv,
    "bench/record.json": lambda path: Record.read(path.parent),
    "accelerated/result.json": lambda path: read_result(path.parent),
    "tree.json": load_tree,
    "kernel.zip": read_entry,
    "trace.0.et": read_trace,
    "linked.json": read_linked,
    "modes.csv": read_csv,
    "bench/results.csv": read_bench,
    "manifest.json": read_runs,
    "config.yaml": lambda path: complete(yaml.safe_load(path.read_text()), SCHEMA, str(path)),
}


def stored(name):
    return json.loads((V1 / name).read_text())


def assert_opens_as(path, columns):
    table = read_table(path)
    pd.testing.assert_frame_equal(table[columns.columns], columns)
    assert table.drop(columns=columns.columns).isna().all(axis=None)


def test_version_2_of_a_dataset_opens_whole():
    assert_opens_as(path := V1.with_name("v2") / "dataset.parquet", pd.read_parquet(path))


def test_version_2_of_a_model_is_version_1_migrated():
    old, new = (CostModel.load(V1.with_name(version) / "model.npz") for version in ("v1", "v2"))
    np.testing.assert_equal(new.weights, old.weights)
    assert new.design == old.design


def test_version_1_opens_whole():
    read = {name: reader(V1 / name) for name, reader in READERS.items()}
    as_stored = pd.read_parquet(V1 / "dataset.parquet")
    assert_opens_as(V1 / "dataset.parquet", as_stored.assign(generator="dace"))
    assert "atomic s[0] = s[0] + (x[i] * 0.5)" in show_tree(read["tree.json"])
    assert len(read["measurements.jsonl"]) == (V1 / "measurements.jsonl").read_text().count('"code"') > 0
    with np.load(V1 / "model.npz") as arrays:
        weights = dict(read["model.npz"].weights)
        # The factors of the last two causes have become outputs without weights.
        factors, unused = 4 * np.tanh(weights["bias2"][..., -2:] / 4), weights["weight2"][..., -2:]
        weights |= {name: weights[name][..., :-2] for name in ("weight2", "bias2")}
        np.testing.assert_equal(
            weights, {key: arrays[key] for key in arrays if key not in ("header", "factors")}
        )
        np.testing.assert_allclose(factors, arrays["factors"], atol=1e-6)
        assert not unused.any()
    assert read["measurements.json"].seconds == stored("measurements.json")["seconds"]
    assert read["measurements.json"].tree == read["tree.json"]
    assert "_gen." in read["profile.json"]
    assert list(map(str, read["tuned/schedule.json"].steps)) == stored("tuned/schedule.json")["actions"]
    assert read["tuned/result.json"] == stored("tuned/result.json")
    assert mean_speedup(read["comparison.csv"], "hotloop").kernels == 2
    assert read["bench/record.json"].settings == stored("bench/record.json")["settings"]
    assert [row["status"] for row in read["bench/results.csv"]] == ["ok", "ok"]
    assert "Measured with hotloop" in render(read["accelerated/result.json"])
    assert (
        read["kernel.zip"].record.status == "faster"
        and read["kernel.zip"].files["kernel.so"][:4] == b"\x7fELF"
    )
    assert sum(node.name == "aten::sigmoid" for node in read["trace.0.et"].nodes) == 3
    assert "aten::sigmoid" in [op.name for op in read["linked.json"].pairs.values()]
    assert mean_by_mode(read["modes.csv"])["mode"].nunique() == 4
    assert read["manifest.json"] == [stored("manifest.json")]
    assert (read["config.yaml"]["seed"], read["config.yaml"]["tune"]["budget"]) == (1, 20)


def test_a_pickled_model_opens_although_its_modules_have_moved():
    assert b"hotloop.networks.bundled" in (V1 / "bench/model.pickle").read_bytes()
    step, example = load_model(V1 / "bench")
    assert step.module is bundled
    assert step(*example)[0].item() == pytest.approx(0.6920, abs=1e-4)


def make_newer(path):
    def raised(text):
        return re.sub(r'("?version"?: ?)1\b', r"\g<1>99", text)

    if path.suffix == ".parquet":
        pd.read_parquet(path).assign(version=99).to_parquet(path)
    elif path.suffix == ".csv":
        pd.read_csv(path).assign(version=99).to_csv(path)
    elif path.suffix == ".npz":
        arrays = dict(np.load(path))
        np.savez(path, **arrays | {"header": raised(str(arrays["header"]))})
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("entry.json", '{"version": 99}')
    elif path.suffix == ".et":
        path.write_bytes(
            re.sub(rb"(hotloop_version.)\x01", rb"\1c", path.read_bytes(), count=1, flags=re.DOTALL)
        )
    else:
        path.write_text(raised(path.read_text()))


@pytest.mark.parametrize("name", READERS)
def test_a_newer_version_is_refused(tmp_path, name):
    shutil.copyfile(V1 / name, path := tmp_path / Path(name).name)
    make_newer(path)
    with pytest.raises(HotloopError, match=f"{path.name}.*Upgrade hotloop"):
        READERS[name](path)
