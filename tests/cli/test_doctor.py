import os
import shutil
import subprocess
import sys

import pytest

from hotloop.cli.diagnosis import timing


def doctor(**environment):
    command = [os.path.join(os.path.dirname(sys.executable), "hotloop"), "doctor"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    return done.returncode, {line.split()[0]: line.split(None, 2)[1:] for line in done.stdout.splitlines()}


def test_a_machine_that_runs_the_tests_passes():
    code, found = doctor(OMP_NUM_THREADS="1")
    assert (code, found["compiler"][0], found["OpenMP"]) == (0, "ok", ["ok", "1 thread"])
    assert "varies by" in found["noise"][1] and {"BLAS", "tensorflow"} < set(found)


@pytest.mark.slow
def test_a_compiler_without_openmp_is_an_error_with_a_remedy(tmp_path):
    (compiler := tmp_path / "g++").write_text(f'#!/bin/sh\nexec {shutil.which("g++")} "$@" -fno-openmp\n')
    compiler.chmod(0o755)
    code, found = doctor(CXX=str(compiler))
    assert (code, found["OpenMP"][0]) == (1, "error") and "OpenMP library" in found["OpenMP"][1]


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_a_warning_with_a_remedy(tmp_path):
    code, found = doctor(XDG_CACHE_HOME=__file__, TMPDIR=str(tmp_path))
    assert (code, found["cache"][0]) == (0, "warning") and "Set XDG_CACHE_HOME" in found["cache"][1]
    assert str(tmp_path) in found["cache"][1] and found["compiler"][0] == "ok"


@pytest.mark.parametrize(
    ("times", "level"),
    [([1, 1.01, 0.99] * 9, "ok"), ([1, 1.2, 0.8] * 9, "warning"), ([1] * 9 + [5], "warning")],
)
def test_spread_and_stalls_both_count_as_noise(times, level):
    assert timing(times).level == level
