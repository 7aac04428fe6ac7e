"""Each output stays with the run that made it."""

import json

import pytest

from hotloop.experiment.workflow.home import reference_tables, tables_for
from hotloop.experiment.workflow.manifest import NAME, read_runs, write_manifest
from hotloop.support.errors import HotloopError


def test_a_later_run_does_not_claim_earlier_outputs(tmp_path):
    def run(seed, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        write_manifest(tmp_path, {"seed": seed, "suites": []}, {}, conda=seed == 4)
        return {each["seeds"]["run"]: list(each["outputs"]) for each in read_runs(tmp_path / NAME)}

    assert run(1, dataset="a", report="a") == {1: ["dataset", "report"]}
    assert run(2, figures="a") == {2: ["figures"], 1: ["dataset", "report"]}
    assert run(3, report="b") == {3: ["report"], 2: ["figures"], 1: ["dataset"]}
    assert run(4, dataset="b") == {4: ["dataset"], 3: ["report"], 2: ["figures"]}
    manifest = json.loads((tmp_path / NAME).read_text())
    assert len(manifest["outputs"]) == 3
    assert "conda" in manifest["machine"]["compiler"] != manifest["earlier"][0]["machine"]["compiler"]


def test_a_check_with_other_threads_is_refused_before_anything_runs():
    assert tables_for(2) == reference_tables()
    with pytest.raises(HotloopError, match="--config threads=2"):
        tables_for(8)
