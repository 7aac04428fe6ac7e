import subprocess

import dace
import pytest

from hotloop.measure.race import BUSY
from hotloop.programs.suite import open_suite
from hotloop.search.comparison import compare_kernel
from hotloop.search.options import available_cpus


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


def test_a_wrong_tuned_program_gets_no_time(program, tmp_path):
    idle = dace.SDFG.from_json(program.sdfg.to_json())
    for state in idle.states():
        state.remove_nodes_from(state.nodes())
    idle.save(str(tmp_path / "tuned.sdfg"))
    row = (
        compare_kernel(program, tmp_path / "tuned.sdfg", 1, seconds=0.2).set_index("contender").loc["hotloop"]
    )
    assert row["status"] == "wrong" and row[["median_ms", "speedup"]].isna().all()


def test_a_race_notices_other_work(program):
    spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(2 * available_cpus())]
    try:
        rows = compare_kernel(program, None, 2, seconds=0.5)
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert (rows["waiting"] > BUSY).all()
