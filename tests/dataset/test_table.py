import pandas as pd
import pytest

from hotloop.dataset.merge import merge_shards
from hotloop.dataset.table import MEASUREMENTS, SAMPLES, read_table, write_rows
from hotloop.support.errors import HotloopError


def test_merging_drops_repeats_but_keeps_other_machines(tmp_path):
    row = {"program_id": "p", "schedule": "s", "cpu": "one", "threads": 2, "median_s": 1.0}
    shards = {"a": [row], "b": [], "c": [row | {"median_s": 2.0}, row | {"cpu": "two", "median_s": 3.0}]}
    for name, rows in shards.items():
        write_rows(rows, MEASUREMENTS, tmp_path / name)
    merge_shards([tmp_path / name for name in shards], tmp_path / "all")
    assert list(read_table(tmp_path / "all")["median_s"]) == [1.0, 3.0]


def test_a_bad_table_is_one_message(tmp_path):
    write_rows([{}], SAMPLES, tmp_path / "samples")
    (tmp_path / "cut").write_bytes((tmp_path / "samples").read_bytes()[:-20])
    (tmp_path / "empty").touch()
    pd.DataFrame({"version": [99]}).to_parquet(tmp_path / "newer")
    causes = {
        "missing": "no such file",
        "cut": "cut off",
        "empty": "cut off",
        "newer": "format version 99 is from a newer hotloop",
        "samples": "has no column median_s",
    }
    for name, cause in causes.items():
        with pytest.raises(HotloopError, match=f"{name}: {cause}"):
            merge_shards([tmp_path / name], tmp_path / "all")
    assert not (tmp_path / "all").exists()
