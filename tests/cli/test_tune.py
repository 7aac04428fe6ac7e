import json
import os
import subprocess
import sys
from pathlib import Path

import dace
import numpy as np
import pytest

from hotloop.cli.arguments import parse_symbols
from hotloop.measure.source import generate_source
from hotloop.support.errors import HotloopError

KERNEL = """
import dace
M, N = dace.symbol("M"), dace.symbol("N")

@dace.program
def scale(a: dace.float32[M, N], b: dace.float32[N]):
    a[:] = a * b + 1
"""


@pytest.fixture
def hotloop(tmp_path):
    (tmp_path / "my kernel.py").write_text(KERNEL)

    def run(*args, **environment):
        command = [Path(sys.executable).with_name("hotloop"), *args]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
        )

    return run


@pytest.mark.slow
def test_tune_writes_its_files_and_apply_repeats_it(hotloop, tmp_path):
    done = hotloop(
        "tune", "--symbols", "M=64", "N=100", "my kernel.py:scale", "-o", "out", "--max-candidates", "2"
    )
    assert done.returncode == 0, done.stderr
    assert "is verified and takes" in done.stdout and "/ 60 s]" in done.stderr
    assert json.loads((tmp_path / "out" / "result.json").read_text())["symbols"] == {"M": 64, "N": 100}
    assert sorted(path.name for path in tmp_path.rglob("*")) == [
        "kernel.c", "kernel.h", "measurements.json", "my kernel.py", "out", "result.json", "schedule.json",
        "tuned.sdfg",
    ]  # fmt: skip

    sizes = ["--symbols", "M=3", "N=5"]
    done = hotloop("apply", "my kernel.py:scale", "out/schedule.json", "-o", "again", *sizes)
    assert done.returncode == 0, done.stderr
    assert "x the speed of auto_optimize" in done.stdout and (tmp_path / "again" / "kernel.c").exists()
    first, second = (dace.SDFG.from_file(str(tmp_path / name / "tuned.sdfg")) for name in ("out", "again"))
    assert generate_source(first).key == generate_source(second).key


def test_apply_refuses_a_schedule_of_another_program(hotloop, tmp_path):
    (tmp_path / "other.json").write_text('{"version": 1, "actions": ["interchange(i99)"]}')
    done = hotloop("apply", "my kernel.py:scale", "other.json", "-o", "out", "--symbols", "M=3", "N=5")
    assert done.returncode == 1 and not (tmp_path / "out").exists()
    assert done.stderr.startswith("Error: other.json: does not fit scale (interchange(i99): there is no loop")


@pytest.mark.parametrize(
    "args, environment, message",
    [
        (["my kernel.py:scale", "--symbols", "M=4"], {}, "--symbols"),
        (["my kernel.py:scale", "--inputs", "inputs.npz"], {}, "shape"),
        (["my kernel.py:scale", "--symbols", "M=4,N=4"], {"CXX": "no-such-g++"}, "Install g++"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(hotloop, tmp_path, args, environment, message):
    np.savez(tmp_path / "inputs.npz", a=np.ones((3, 4), np.float32), b=np.ones(5, np.float32))
    done = hotloop("tune", *args, "-o", "out", **environment)
    assert done.returncode == 1 and done.stdout == "" and not (tmp_path / "out").exists()
    assert done.stderr.startswith("Error: ") and done.stderr.count("\n") == 1 and message in done.stderr


def test_help_imports_nothing_heavy():
    check = "import sys, hotloop.cli; assert not {'dace', 'torch', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_symbols_are_numbers():
    assert parse_symbols(["N=1_000, alpha=0.5", "M = -2"]) == {"N": 1000, "alpha": 0.5, "M": -2}
    for words in (["N"], ["N=big"], ["N=1", "N=2"]):
        with pytest.raises(HotloopError, match="--symbols"):
            parse_symbols(words)
