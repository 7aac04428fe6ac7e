import pandas as pd
import pytest

from hotloop.cli.workflow import init


@pytest.mark.slow
def test_a_new_folders_example_is_tuned_and_a_broken_function_is_a_row(study):
    init(study.folder)
    (study.folder / "functions" / "broken.py").write_text("def other():\n    pass\n")
    study.configure(threads=2, suites=[{"name": "mine", "path": "functions"}], tune={"budget": 1})
    study.run("functions")
    rows = pd.read_csv(study.results / "functions.csv").set_index(["function", "contender"])
    assert list(rows.loc["diffuse", "status"]) == ["ok"] * 3 and rows.loc["diffuse", "median_ms"].min() > 0
    assert rows.loc[("diffuse", "numpy"), "speedup"] == 1
    assert list(rows.loc["broken", "status"]) == ["load_error"] * 3
    assert "Nothing to be done" in study.run("functions")
