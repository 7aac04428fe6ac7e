import csv

import pandas as pd
import pytest

from hotloop.experiment.report.table import (
    count_failures,
    failed_rows,
    mean_by_mode,
    mean_speedup,
    where_it_ran,
    write_csv,
)
from hotloop.support.results import Failure


@pytest.mark.parametrize(
    ("times", "counted"),
    [
        ((8, 2, 4, 1), 2),
        ((8, 2, 4, None), 1 / 4),  # Ours counts at the original's time.
        ((8, None, 4, 1), 8),  # The original is the baseline.
        ((8, None, 4, None), 1),
        ((None, None, None, None), 1),
    ],
)
def test_no_failure_drops_a_kernel_from_the_mean(make_comparison, times, counted):
    mean = mean_speedup(make_comparison({"good": (16, 16, 16, 1), "other": times}), "hotloop")
    assert (mean.value, mean.kernels) == (pytest.approx((16 * counted) ** 0.5), 2)
    assert mean.low < mean.value < mean.high


def test_numpy_is_compared_where_it_ran(make_comparison):
    mean = mean_speedup(make_comparison({"a": (8, 4, 3, 1), "b": (8, 4, None, 2)}), "hotloop", over="numpy")
    assert (mean.low, mean.value, mean.high, mean.kernels) == pytest.approx((3 / 1.21, 3, 3 * 1.21, 1))


def test_a_kernel_that_never_loaded_has_four_rows():
    rows = count_failures(
        failed_rows(Failure("load_error", "why"), 2).assign(suite="s", kernel="k", preset="S")
    )
    assert list(rows["status"]) == ["load_error"] * 4
    assert mean_speedup(rows, "hotloop").value == 1
    assert mean_speedup(rows, "numpy") is None


def test_csv_keeps_names_as_text(make_comparison, tmp_path):
    write_csv(make_comparison({'=1+1,"é"\n': (8, 4, 3, 1)}), tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8", newline="") as file:
        row = list(csv.DictReader(file))[-1]
    assert (row["version"], row["kernel"], row["speedup"], row["l1_bytes"]) == (
        "1",
        '\'=1+1,"é"\n',
        "4",
        "32768",
    )


def test_a_failed_peer_counts_at_numpys_time(make_comparison):
    rows = make_comparison({"a": (8, 4, 16, 1), "b": (8, 4, 8, 1)})
    peer = make_comparison({"a": (8, 4, 2, 1), "b": (8, 4, None, 1)}).query("contender == 'numpy'")
    rows = count_failures(pd.concat([rows, peer.assign(contender="docc")], ignore_index=True))
    assert mean_speedup(rows, "hotloop", over="docc").value == pytest.approx((2 * 8) ** 0.5)
    assert mean_speedup(where_it_ran(rows, "docc"), "hotloop", over="docc").value == pytest.approx(2)


def test_a_leader_that_failed_counts_at_the_originals_time():
    rows = pd.DataFrame(
        {"mode": "model", "seconds": 5, "candidates": [1, 3], "built": 1, "speedup": [9, None]}
    )
    assert list(mean_by_mode(rows).iloc[0]) == ["model", 5, pytest.approx(3), 2, 1]
    assert mean_by_mode(rows.assign(counted_speedup=[9, 1 / 4]))["speedup"].item() == pytest.approx(1.5)
