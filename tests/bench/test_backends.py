"""One small PyTorch model on the real backends."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import hotloop

pytestmark = pytest.mark.slow

MODEL = """
import torch
from neighbour import activate

class Small(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.image, self.scores = torch.nn.Conv2d(2, 4, 3), torch.nn.Linear(144, 5)

    def forward(self, x):
        scores = self.scores(activate(self.image(x)).flatten(1))
        return scores, 1000 * scores.sum()

def build():
    return Small(), torch.randn(3, 2, 8, 8)
"""
THREADS = min(2, len(os.sched_getaffinity(0)))


def write_model(folder):
    folder.mkdir()
    (folder / "small.py").write_text(MODEL)
    (folder / "neighbour.py").write_text("import torch\ndef activate(x):\n    return torch.relu(x)\n")
    return f"{folder}/small.py:build"


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """The rows, in another folder than they were made in, with the model's source gone."""
    home = tmp_path_factory.mktemp("bench")
    options = {"threads": THREADS, "seconds": 0.05, "budget": 1, "search_flags": False}
    rows = hotloop.benchmark(
        write_model(home / "code"), home / "été", keep_steps=True, profile=True, **options
    )
    shutil.rmtree(home / "code")
    return (home / "été").rename(home / "it's $moved"), {row["backend"]: row for row in rows}


def record(folder, row):
    return json.loads((folder / row["log"]).with_name("record.json").read_text())


def test_every_backend_is_right_on_the_threads_that_it_was_given(moved):
    folder, rows = moved
    assert list(rows) == ["eager", "inductor", "hotloop", "iree-cpu", "dace"]
    for row in rows.values():
        assert (row["status"], row["threads_used"], row["baseline"]) == ("ok", str(THREADS), "eager"), row
        assert row["speedup_low"] <= row["speedup"] <= row["speedup_high"] and row["peak_mb"] > 10
        assert (folder / row["log"]).with_name("profile.txt").stat().st_size > 100, row
    assert len({record(folder, row)["source"]["mlir_id"] for row in rows.values()}) == 1
    assert record(folder, rows["iree-cpu"])["runtime"]["driver"] == ("local-sync", "local-task")[THREADS - 1]
    for backend, step in (("iree-cpu", "*.flow.mlir"), ("dace", "*.loops.mlir")):
        assert list((folder / rows[backend]["log"]).parent.glob(f"compiled/default/steps/{step}"))


@pytest.mark.parametrize("backend", [pytest.param("inductor", marks=pytest.mark.release), "iree-cpu", "dace"])
def test_repro_passes_from_a_moved_folder(moved, backend):
    subprocess.run([moved[0] / moved[1][backend]["repro"]], check=True, cwd="/")


@pytest.mark.parametrize("backend", ["eager", "iree-cpu"])
def test_repro_fails_where_a_small_output_is_off_beside_a_large_one(moved, backend, tmp_path):
    row = shutil.copytree((moved[0] / moved[1][backend]["repro"]).parent, tmp_path / "row")
    np.save(row / "expected_0.npy", np.load(row / "expected_0.npy") + np.float32(1e-3))
    done = subprocess.run([row / "repro.sh"], capture_output=True, text=True)
    assert done.returncode and ("wrong: output 0" in done.stderr or "[FAILED] result[0]" in done.stdout)


SERVING = """
import torch

def step(token, cache, at):
    cache[at] = (token * 2).bfloat16().float()
    return {"scores": (cache.sum(0) @ cache.T).bfloat16()}

def build():
    return step, {"token": torch.rand(1, 8), "cache": torch.rand(5, 8), "at": torch.tensor([3])}
"""


@pytest.mark.release
def test_a_step_with_keywords_bfloat16_and_a_cache_runs_everywhere(tmp_path, require):
    require(find_spec("onnxruntime"), "needs the extra `onnx`")
    (tmp_path / "serving.py").write_text(SERVING)
    options = {"threads": 1, "seconds": 0.05, "budget": 0.1, "search_flags": False}
    backends = ["eager", "hotloop", "onnxruntime", "iree-cpu"]
    rows = hotloop.benchmark(
        f"{tmp_path / 'serving.py'}:build", tmp_path / "out", backends=backends, **options
    )
    assert [(row["status"], row["note"]) for row in rows if row["status"] != "ok"] == []
    assert len(list((tmp_path / "out" / rows[0]["log"]).parent.glob("expected_*"))) == 2


def test_devices_run_or_only_compile(tmp_path, require):
    listing = subprocess.run(
        [Path(sys.executable).parent / "iree-run-module", "--list_devices=vulkan"], capture_output=True
    )
    require(b"vulkan://" in listing.stdout, "needs a Vulkan driver, such as Debian's mesa-vulkan-drivers")
    backends = ["iree-vulkan", "iree-vulkan:mali", "iree-cuda", "iree-rocm"]
    rows = hotloop.benchmark(
        write_model(tmp_path / "code"), tmp_path, backends=backends, seconds=0.05, search_flags=False
    )
    rows = {row["backend"]: row for row in rows}
    vulkan = rows.pop("iree-vulkan")
    assert vulkan["status"] == "ok" and vulkan["speedup"] is None and "no thread count" in vulkan["note"]
    subprocess.run([tmp_path / vulkan["repro"]], check=True)
    for row in rows.values():
        assert row["status"] in ("compiled, not run", "ok"), row
        assert (row["median_ms"] is None) == (row["status"] != "ok")
        assert (tmp_path / row["log"]).parent.joinpath("compiled/default/module.vmfb").stat().st_size
