import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import dace
import numpy as np
import pytest
from dace.transformation.auto.auto_optimize import auto_optimize

from hotloop.codegen.toolchain import find_openblas, find_toolchain
from hotloop.measure.machine import describe_machine
from hotloop.support.errors import HotloopError


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")


def test_the_flags_are_those_that_plain_dace_uses(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    need(shutil.which("cmake"), "cmake")
    sdfg = dace.SDFG("sample")
    sdfg.add_state()
    sdfg.build_folder = str(tmp_path)
    with dace.config.temporary_config():
        for setting in ("command_cache", "precompiled_header"):
            dace.Config.set("compiler", setting, value=False)
        sdfg.compile(return_program_handle=False)
    commands = json.loads((tmp_path / "build" / "compile_commands.json").read_text())
    compiler, *words = shlex.split(next(item["command"] for item in commands if "sample.cpp" in item["file"]))
    incidental = ("-I", "-DDACE_BINARY_DIR", "-Dsample_EXPORTS", "-o", "-c")
    toolchain = find_toolchain()
    assert os.path.samefile(compiler, toolchain.compiler)
    assert {word for word in words if word[0] == "-" and not word.startswith(incidental)} == set(
        toolchain.flags
    )


def test_blas_and_lapack_are_linked(run_sdfg):
    need(find_openblas(), "OpenBLAS")

    @dace.program
    def factor(a: dace.float64[5, 5]):
        return np.linalg.cholesky(a @ a)

    a = np.eye(5) + 0.1
    outputs = run_sdfg(auto_optimize(factor.to_sdfg(), dace.DeviceType.CPU), {"a": a})
    np.testing.assert_allclose(outputs["__return"], np.linalg.cholesky(a @ a))
    assert describe_machine(1).blas.startswith("OpenBLAS")


def test_a_blas_without_usable_headers_counts_as_none(tmp_path, monkeypatch):
    (tmp_path / "cblas.h").write_text("#error not installed\n")
    monkeypatch.setenv("CPATH", str(tmp_path))
    find_openblas.cache_clear()
    try:
        assert describe_machine(3).blas == "none"
    finally:
        find_openblas.cache_clear()


def test_other_flags_are_another_toolchain():
    plain = find_toolchain()
    with dace.config.set_temporary("compiler", "cpu", "args", value="-march=native -fno-tree-vectorize"):
        assert find_toolchain().key != plain.key
        assert "-fno-tree-vectorize" in describe_machine(1).flags


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_missing_compiler_is_one_message(monkeypatch, compiler):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(HotloopError, match=f"'{compiler}' was found. Install g"):
        describe_machine(1)
