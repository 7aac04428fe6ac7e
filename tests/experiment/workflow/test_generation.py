import os
import subprocess
import sys

import pytest

from hotloop.experiment.workflow.conversion import convert_shard
from hotloop.experiment.workflow.generation import generate_shard
from hotloop.programs.load import load_program

CONVERT = """
import sys, pathlib, hotloop.experiment.workflow.conversion as conversion
conversion.convert_shard(*map(pathlib.Path, sys.argv[1:]))
"""


@pytest.mark.slow
def test_converted_files_are_the_same_in_every_process(tmp_path):
    """A program's split and its sampled schedules follow from this text."""
    (tmp_path / "generator.cfg").write_text("")
    generate_shard(tmp_path / "generator.cfg", range(6), tmp_path / "mlir")
    (tmp_path / "mlir" / "broken.mlir").write_text("func.func @")
    convert_shard(tmp_path / "mlir", tmp_path / "here")
    command = [sys.executable, "-c", CONVERT, tmp_path / "mlir", tmp_path / "there"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "1"}, check=True, capture_output=True)

    here, there = ({f.name: f.read_text() for f in (tmp_path / name).iterdir()} for name in ("here", "there"))
    assert here == there
    assert sorted(here) == ["broken.mlir", *(f"program_{seed:06}.sdfg" for seed in range(6))]
    assert not any(sys.prefix in text or str(tmp_path) in text for text in here.values())
    assert load_program(tmp_path / "here" / "program_000001.sdfg").inputs(0)
