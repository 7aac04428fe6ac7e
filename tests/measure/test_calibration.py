from dataclasses import astuple

import pytest

from hotloop.codegen.toolchain import find_toolchain
from hotloop.measure.calibration import CALIBRATIONS, calibrate
from hotloop.runtime.compiler import NARROWER, find_compiler, vector_bytes


def test_a_machine_is_measured_once():
    first, entries = calibrate(2), len(list(CALIBRATIONS.folder.iterdir()))
    assert all(0 < figure < 1e9 for figure in astuple(first)) and first.vector_bytes == vector_bytes()
    assert calibrate(2) == first and len(list(CALIBRATIONS.folder.iterdir())) == entries


def test_narrower_vectors_reach_both_compilers_and_their_caches(monkeypatch, tmp_path):
    if vector_bytes() == 16:
        pytest.skip("needs a CPU with AVX")
    usual = find_compiler().key, find_toolchain().key
    monkeypatch.setenv(NARROWER, "16")
    find_compiler().compile("#ifdef __AVX__\n#error\n#endif\n", tmp_path / "a.o", 60, "-c")
    assert vector_bytes() == 16 and "-mno-avx" in find_toolchain().flags
    assert not {find_compiler().key, find_toolchain().key} & set(usual)
