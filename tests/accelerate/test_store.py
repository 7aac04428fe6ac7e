"""The cache of kernels: what its key covers, and what it does with damage."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch

import hotloop
from hotloop.accelerate.part import Part
from hotloop.accelerate.store import FAILED, FASTER, LIBRARY, Entry, Record, keep, recall
from hotloop.importers.fx.spec import Spec
from hotloop.support.cache import Cache

ENTRY = Entry(Record(FASTER), {LIBRARY: b"code" * 100})


def part_of(size):
    return Part(torch.fx.symbolic_trace(lambda x: (x + 1,)).graph, (Spec((size,), (1,), "float32"),))


@pytest.fixture
def kept(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    keep(part_of(3), ENTRY)
    assert recall(part_of(3)).files == ENTRY.files
    return next(Cache("kernels").folder.glob("*.zip"))


@pytest.mark.parametrize("setting", ["CC", "CXX"])
def test_another_compiler_gets_other_kernels(kept, monkeypatch, tmp_path, setting):
    (file := tmp_path / "other").touch()
    file.chmod(0o755)
    monkeypatch.setenv(setting, str(file))
    assert recall(part_of(3)) is None


def test_without_a_compiler_the_kernels_are_still_found(kept, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert recall(part_of(3)).files == ENTRY.files


@pytest.mark.slow
def test_a_change_to_hotloops_code_gets_other_kernels(tmp_path):
    shutil.copytree(Path(hotloop.__file__).parent, tmp_path / "hotloop")
    command = [sys.executable, "-c", "from hotloop.accelerate.identity import *; print(software_and_cpu())"]
    before = subprocess.check_output(command, cwd=tmp_path)
    with (tmp_path / "hotloop/schedule/plan.py").open("a") as file:
        file.write("PASSES = ()")
    assert subprocess.check_output(command, cwd=tmp_path) != before


def cut_library(path):
    with zipfile.ZipFile(path) as archive:
        record = archive.read("entry.json")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("entry.json", record)
        archive.writestr(LIBRARY, b"code")


def another_parts(path):
    keep(part_of(4), ENTRY)
    next(each for each in path.parent.glob("*.zip") if each != path).replace(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-30]),
        lambda path: (path.unlink(), path.mkdir()),
        cut_library,
        another_parts,
    ],
)
def test_a_damaged_entry_is_replaced(kept, damage):
    damage(kept)
    assert recall(part_of(3)) is None
    keep(part_of(3), ENTRY)
    assert recall(part_of(3)).files == ENTRY.files


def test_a_failure_is_not_kept(kept):
    keep(part_of(5), Entry(Record(FAILED, "the compiler was killed")))
    assert recall(part_of(5)) is None
