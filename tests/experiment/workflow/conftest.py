"""Runs the real workflow in a folder of its own."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from hotloop.experiment.workflow.home import workflow_folder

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


class Study:
    def __init__(self, folder):
        self.folder, self.results = folder, folder / "results"
        (folder / "config").mkdir(parents=True)

    def configure(self, **config):
        (self.folder / "config" / "config.yaml").write_text(yaml.safe_dump(config))

    def command(self, *arguments):
        return [
            os.path.join(os.path.dirname(sys.executable), "hotloop"),
            "run",
            "-d",
            self.folder,
            *arguments,
        ]

    def run(self, *arguments, code=0, **environment):
        result = subprocess.run(
            self.command(*arguments),
            text=True,
            capture_output=True,
            env=os.environ | environment,
            timeout=900,
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "mon étude")


@pytest.fixture
def second_study(tmp_path):
    return Study(tmp_path / "second")


@pytest.fixture(scope="session")
def root():
    return workflow_folder()


@pytest.fixture
def write_suite():
    """A folder in NPBench's layout with a kernel that works and one whose import kills the process."""
    body = "    for j in range(N):\n        for i in range(N):\n            A[i, j] = 2 * A[i, j] + 1\n"
    header = "import dace\nN = dace.symbol('N')\n@dace.program\ndef kernel(A: dace.float64[N, N]):\n"
    initialiser = "import numpy as np\ndef initialize(N):\n    return np.random.rand(N, N)\n"

    def write(folder):
        for name, source in {"columns": header + body, "fatal": "import os\nos._exit(3)\n"}.items():
            info = {"relative_path": name, "module_name": name, "func_name": "kernel", "input_args": ["A"]}
            info["init"] = {"func_name": "initialize", "input_args": ["N"], "output_args": ["A"]}
            code = f"npbench/benchmarks/{name}/{name}"
            files = {
                f"bench_info/{name}.json": json.dumps(
                    {"benchmark": info | {"parameters": {"S": {"N": 200}}}}
                ),
                f"{code}.py": initialiser,
                f"{code}_dace.py": source,
                f"{code}_numpy.py": "def kernel(A):\n    A[:] = 2 * A + 1\n",
            }
            for path, text in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text)
        return folder

    return write


@pytest.fixture
def every_lane(study, write_suite):
    """A tiny config that runs every rule of the default target, with the files that it names."""
    write_suite(study.folder / "my suite")
    (mine := study.folder / "my programs").mkdir()
    (mine / "double.mlir").write_text(DOUBLE)
    (mine / "cut off.sdfg").write_text('{"type": "SD')
    (study.folder / "my model.py").write_text(MODEL)
    return {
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
        # This share puts one of the two generated programs on each side.
        "model": {"epochs": 2, "validation_share": 0.7, "test_share": 0},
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
