"""One tiny real run, killed on the way."""

import hashlib
import json
import os
import signal
import subprocess
import time

import pandas as pd
import pytest

from hotloop.model.predict import CostModel

pytestmark = pytest.mark.slow

DOUBLE = """
func.func @double(%a: memref<4096xf64>) {
  affine.for %i = 0 to 4096 {
    %x = affine.load %a[%i] : memref<4096xf64>
    %y = arith.addf %x, %x : f64
    affine.store %y, %a[%i] : memref<4096xf64>
  }
  return
}
"""
MODEL = "import torch\ndef build():\n    return torch.nn.Linear(8, 4), torch.ones(2, 8)\n"
MODEL += "def gated():\n    return lambda x: x * (x + 1).sigmoid(), torch.ones(2, 8)\n"


def wait_for(condition, process, output):
    deadline = time.monotonic() + 600
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            pytest.fail(output.read_text())
        time.sleep(0.02)


def test_a_killed_run_resumes_and_ends_in_the_report(study, write_suite, tmp_path):
    write_suite(study.folder / "my suite")
    (mine := study.folder / "my programs").mkdir()
    (mine / "double.mlir").write_text(DOUBLE)
    (mine / "cut off.sdfg").write_text('{"type": "SD')
    (study.folder / "my model.py").write_text(MODEL)
    config = {
        "threads": 2,
        "suites": [
            {"name": "good", "path": "my suite", "kernels": ["columns"]},
            {"name": "bad", "path": "my suite", "kernels": ["fatal"], "profile": False},
        ],
        "generator": {"programs": 2, "settings": {"limit.maxBytes": 200_000, "_gen.blockLengthLimit": 2}},
        "compare": {"modes": ["hybrid", "model"]},
        "dataset": {
            "schedules": 2,
            "kernel_schedules": 2,
            "folders": [{"name": "mine", "path": "my programs"}],
        },
        "model": {"epochs": 2, "validation_share": 0, "test_share": 0},
        "trace": {"models": ["my model.py:build"], "steps": 1, "repeats": 1, "updates": 10},
        "bench": {
            "models": ["my model.py:build"],
            "backends": ["eager", "iree-cpu"],
            "seconds": 0.05,
            "search_flags": False,
        },
        "accelerate": {"models": ["my model.py:gated"], "budget": 0.5, "seconds": 0.05},
        "tune": {"budget": 6, "max_candidates": 3},
    }
    study.configure(**config)

    output, logs = tmp_path / "output", study.results / "logs" / "measure"
    with output.open("w") as file:
        process = subprocess.Popen(
            study.command("--cores", "2"), stdout=file, stderr=file, start_new_session=True
        )
    try:
        wait_for(lambda: "rule " in output.read_text(), process, output)
        assert "another run is working here" in study.run(code=1)
        wait_for(lambda: len(list(logs.glob("*.log"))) == 2, process, output)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    [finished] = (study.results / "dataset" / "measured").glob("[!.]*.parquet")
    before = finished.stat().st_mtime_ns

    study.run("--cores", "2")
    assert finished.stat().st_mtime_ns == before

    dataset = pd.read_parquet(study.results / "dataset.parquet")
    assert dict(dataset[dataset["baseline"]][["program", "status"]].values) == {
        "program_000000": "ok", "program_000001": "ok", "double": "ok", "cut off": "load_error",
    }  # fmt: skip
    metrics = json.loads((study.results / "model" / "metrics.json").read_text())
    assert metrics["splits"]["train"]["rows"] == (dataset["status"] == "ok").sum() > 3
    assert metrics["fine_tuned"] and metrics["splits"]["kernels"]["programs"] == 1
    assert {"none", "search", "random"} == set(dataset["sampler"])
    CostModel.load(study.results / "model" / "model.npz")

    table = pd.read_csv(study.results / "comparison.csv").set_index(["kernel", "contender"])
    assert list(table.loc["columns", "status"]) == ["ok"] * 4
    assert list(table.loc["fatal", "status"]) == ["crash"] * 4
    assert (study.results / "tune" / "good" / "columns" / "tuned.sdfg").is_file()
    modes = pd.read_csv(study.results / "modes.csv")
    assert set(modes["mode"]) == {"hybrid", "model"} and (modes["speedup"] > 0).all()
    page = (study.results / "report.html").read_text()
    assert "This is a small run" in page and "hotloop has no result for 1 kernel" in page
    assert "Before: the shipped model" in page and "Speedup against search time" in page
    assert "my_model.build" in page and "covering 100.0% of it" in page
    assert len(list((study.results / "trace" / "my_model.build" / "synth").glob("*.et"))) == 16
    backends = pd.read_csv(study.results / "bench" / "results.csv")
    assert list(backends["status"]) == ["ok", "ok"] and "Peak memory, MB" in page
    assert all((study.results / "bench" / script).is_file() for script in backends["repro"])
    assert "my model.py:gated" in page and "Measured with hotloop" in page
    assert not [*study.folder.rglob(".dacecache"), *study.folder.rglob("_dacegraphs")]

    manifest = json.loads((study.results / "manifest.json").read_text())
    assert manifest["outputs"]["report.html"] == hashlib.sha256(page.encode()).hexdigest()
    assert (manifest["seeds"], manifest["config"]["tune"]["budget"]) == ({"run": 0, "programs": [0, 1]}, 6)

    assert "Nothing to be done" in study.run("--cores", "1")
    study.configure(**config | {"model": config["model"] | {"epochs": 3}})
    planned = study.run("-n")
    assert "rule train:" in planned and "rule measure:" not in planned
