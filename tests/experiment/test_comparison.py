import os
import subprocess
from dataclasses import replace

import dace
import pytest

from hotloop.experiment.comparison import compare_kernel
from hotloop.experiment.peers import require_peer, require_working_docc
from hotloop.measure.machine import available_cpus
from hotloop.measure.schedstat import BUSY
from hotloop.programs.load import load_program
from hotloop.programs.program import NumpyReference
from hotloop.programs.suite import open_suite
from hotloop.support.errors import HotloopError


@pytest.fixture(scope="module")
def program():
    return open_suite().load("column_moments", "tiny")


def test_every_contender_is_timed_against_auto_optimize(program, tmp_path):
    program.sdfg.save(str(tmp_path / "tuned.sdfg"))
    rows = compare_kernel(program, tmp_path / "tuned.sdfg", 1, seconds=0.2).set_index("contender")
    assert list(rows.index) == ["original", "auto_optimize", "numpy", "hotloop"]
    assert set(rows["status"]) == {"ok"} and set(rows["baseline"]) == {"auto_optimize"}
    expected = rows.loc["auto_optimize", "median_ms"] / rows["median_ms"]
    assert list(rows["speedup"]) == pytest.approx(list(expected))


@pytest.mark.slow
def test_a_wrong_tuned_program_gets_no_time(program, tmp_path):
    idle = dace.SDFG.from_json(program.sdfg.to_json())
    for state in idle.states():
        state.remove_nodes_from(state.nodes())
    idle.save(str(tmp_path / "tuned.sdfg"))
    row = (
        compare_kernel(program, tmp_path / "tuned.sdfg", 1, seconds=0.2).set_index("contender").loc["hotloop"]
    )
    assert row["status"] == "wrong" and row[["median_ms", "speedup"]].isna().all()


@pytest.mark.slow
@pytest.mark.release
def test_a_race_notices_other_work(program):
    spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(2 * available_cpus())]
    try:
        rows = compare_kernel(program, None, 2, seconds=0.5)
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert (rows["waiting"] > BUSY).all()


@dace.program
def scale(a: dace.float64[40, 40], b: dace.float64[40, 40]):
    b[:] = 2.0 * a + b


def needs(peer):
    try:
        require_peer(peer)
    except HotloopError as error:
        if os.getenv("CI"):
            raise
        pytest.skip(str(error))


@pytest.mark.slow
def test_docc_compiles_the_numpy_version(tmp_path):
    needs("docc")
    require_working_docc()
    (tmp_path / "scale.py").write_text("def scale(a, b):\n    b[:] = 2.0 * a + b\n")
    program = replace(
        load_program(scale), numpy=NumpyReference(str(tmp_path / "scale.py"), "scale", ("a", "b"), {})
    )
    row = compare_kernel(program, None, 2, 0.1, ["docc"]).set_index("contender").loc["docc"]
    assert row["status"] == "ok" and row["speedup"] > 0, row["reason"]


@pytest.mark.slow
def test_of_a_suites_numba_versions_only_a_right_one_counts(tmp_path, monkeypatch):
    needs("numba")
    monkeypatch.setattr("hotloop.experiment.comparison.BUSY", float("inf"))  # Other tests may run beside it.
    ways = {}
    for name, factor in {"wrong": 3.0, "right": 2.0}.items():
        body = f"for i in range(40):\n        for j in range(40):\n            b[i, j] += {factor} * a[i, j]"
        (file := tmp_path / f"{name}.py").write_text(
            f"import numba\n@numba.njit\ndef scale(a, b):\n    {body}\n"
        )
        ways[name] = NumpyReference(str(file), "scale", ("a", "b"), {}, compiler="decorated")
    rows = compare_kernel(replace(load_program(scale), numba=ways), None, 2, 0.1, ["numba", "docc"])
    rows = rows.set_index("contender")
    assert list(rows.loc["numba", ["status", "variant"]]) == ["ok", "right"]
    assert rows.loc["docc", "reason"] == "the kernel has no NumPy version"


@dace.program
def products(a: dace.float64[8, 200, 200], b: dace.float64[8, 200, 200]):
    for n in range(8):
        b[n] = a[n] @ a[n]


@pytest.mark.slow
def test_numba_does_not_lose_by_calling_a_threaded_blas_from_its_threads(tmp_path, monkeypatch):
    needs("numba")
    (file := tmp_path / "products.py").write_text(
        "import numba, os\n"
        "assert os.environ['OPENBLAS_NUM_THREADS'] == '1' or not os.path.exists(__file__ + '.seen')\n"
        "open(__file__ + '.seen', 'w').close()\n"
        "@numba.njit(parallel=True)\n"
        "def products(a, b):\n"
        "    for n in numba.prange(8):\n"
        "        b[n] = a[n] @ a[n]\n"
    )
    ways = {"prange": NumpyReference(str(file), "products", ("a", "b"), {}, compiler="decorated")}
    monkeypatch.setattr("hotloop.experiment.comparison.BUSY", -1.0)  # Any machine counts as crowded.
    rows = compare_kernel(replace(load_program(products), numba=ways), None, 2, 0.1, ["numba"])
    row = rows.set_index("contender").loc["numba"]
    assert (row["status"], row["variant"]) == ("ok", "prange with serial BLAS"), row["reason"]
