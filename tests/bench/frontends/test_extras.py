"""TensorFlow and TVM each bring an LLVM of their own, so they stay in worker processes."""

import os
import subprocess
from importlib.util import find_spec

import pytest

import hotloop

pytestmark = pytest.mark.slow

TENSORFLOW = """
import tensorflow as tf

def eager():
    weights = tf.Variable(tf.random.normal((8, 5)))
    return lambda x: tf.nn.softmax(tf.nn.relu(x @ weights)), tf.random.normal((4, 8))

def graph():
    model, x = eager()
    return tf.function(lambda x: (model(x), tf.argmax(model(x), 1), tf.math.erf(x))), x.numpy()
"""
RELAX = """
import torch
from tvm.relax.frontend.torch import from_exported_program

def imported(*layers):
    x = torch.randn(4, 8)
    return from_exported_program(torch.export.export(torch.nn.Sequential(*layers), (x,))), x.numpy()

def mlp():
    return imported(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3), torch.nn.Softmax(1))
"""


def needs(module, extra):
    if not (find_spec(module) or os.environ.get("CI")):
        pytest.skip(f"needs the extra `{extra}`; see docs/install.md")


@pytest.mark.parametrize(
    ("function", "backends"),
    [pytest.param("eager", "iree-cpu", marks=pytest.mark.release), ("graph", "tensorflow,iree-cpu")],
)
def test_tensorflow(tmp_path, function, backends):
    needs("tensorflow", "tensorflow")
    (tmp_path / "m.py").write_text(TENSORFLOW)
    rows = hotloop.benchmark(
        f"{tmp_path}/m.py:{function}",
        tmp_path,
        backends=backends,
        threads=1,
        seconds=0.05,
        search_flags=False,
    )
    assert [(row["backend"], row["status"], row["threads_used"]) for row in rows] == [
        (backend, "ok", "1") for backend in backends.split(",")
    ], rows
    subprocess.run([tmp_path / rows[-1]["repro"]], check=True)


def test_relax(tmp_path):
    needs("tvm", "tvm")
    (tmp_path / "m.py").write_text(RELAX)
    (row,) = hotloop.benchmark(
        f"{tmp_path}/m.py:mlp", tmp_path, backends=["iree-cpu"], seconds=0.05, search_flags=False
    )
    assert row["status"] == "ok", row
    assert "TVM" in (tmp_path / row["log"]).with_name("record.json").read_text()
