"""The published tables, rebuilt from results/reference and compared with other runs."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hotloop.experiment.report.agreement import agreement
from hotloop.experiment.report.figures import REFERENCE, by_kernel, draw, draw_reference
from hotloop.experiment.report.searches import compare_searches
from hotloop.experiment.report.table import read_csv
from hotloop.experiment.workflow.home import reference_tables
from hotloop.pages.spreadsheets import write_csv
from hotloop.support.errors import HotloopError

TABLES = {path.stem: path for path in map(Path, reference_tables())}
RATIOS = ["counted_speedup", "counted_low", "counted_high"]


def test_tables_and_figures_are_the_same_every_time(tmp_path):
    for folder in "ab":
        draw_reference([TABLES["unseen"], TABLES["searches"]], tmp_path / folder)
    first, second = ({file.name: file.read_bytes() for file in (tmp_path / each).iterdir()} for each in "ab")
    assert first == second and len(first) == 11 and first["searches.pdf"].startswith(b"%PDF")
    assert (
        rb"ct\_backproject & 9.47 & 5.17" in first["unseen.tex"] and rb"95\% interval" in first["unseen.tex"]
    )
    assert all(REFERENCE.encode() in data for name, data in first.items() if not name.endswith(".pdf"))
    rows = pd.read_csv(TABLES["unseen"]).query("contender == 'hotloop'")
    mean = pd.read_csv(tmp_path / "a" / "unseen.csv").set_index("kernel").loc["mean of 10 over auto_optimize"]
    assert mean["speedup"] == pytest.approx(np.exp(np.log(rows["speedup"]).mean()), rel=0.005)


def test_a_run_with_failures_and_two_suites_is_drawn_as_its_own(make_comparison, tmp_path):
    rows = make_comparison({"fine": (8, 4, 6, 2), "broken": (None,) * 4})
    draw(pd.concat([rows, rows.assign(suite="t")], ignore_index=True), tmp_path / "own")
    latex = (tmp_path / "own.tex").read_text()
    assert "t/fine & 8.00 & 4.00 & 6.00 & 2.00 & 2.00" in latex and "s/broken & crash" in latex
    assert REFERENCE not in latex + (tmp_path / "own.svg").read_text()


def test_latex_keeps_zeros_and_signs(tmp_path):
    (tmp_path / "gains.csv").write_text("version,a,b,c,d\n1,0.0,-1.234,,2.5\n")
    draw_reference([tmp_path / "gains.csv"], tmp_path / "out")
    assert "0 & -1.23 &  & 2.50" in (tmp_path / "out" / "gains.tex").read_text()
    assert (tmp_path / "out" / "gains.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", sorted(TABLES.keys() - {"bundled"}))
def test_the_manual_prints_the_stored_figures(name):
    """Each number in a section's tables rounds one in the files that it links, on a line of that name."""
    manual = "\n".join(page.read_text() for page in (Path(__file__).parents[3] / "docs").glob("*.md"))
    (section,) = (each for each in re.split(r"\n##+ ", manual) if f"/{name}.csv)" in each)
    linked = [TABLES[each] for each in re.findall(r"reference/(\w+)\.csv\)", section)]
    lines = [line for path in linked for line in path.read_text().splitlines()]
    if "contender" in (rows := read_csv(TABLES[name])):
        lines += by_kernel(rows).to_csv().replace(" over ", ",").splitlines()
    if name == "searches":
        lines += compare_searches(rows).to_csv().splitlines()
    checked = 0
    for row in re.findall(r"^\| (.*) \|$(?!\n\|--)", section.replace("*", ""), re.MULTILINE):
        label, _, cells = row.partition(" | ")
        label = label.strip("` ")
        own = [line for line in lines if f",{label}," in line.replace('"', "")]
        stored = [float(each) for each in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", " ".join(own))]
        text = re.sub(r"`.*?`|\d+ (CPU|minutes)|mlc-chakra \S+|\d+, counted.*", "", cells)
        for number, percent in re.findall(r"(-?\d[\d,]*\.?\d*)(%?)", text) if own else ():
            half = 0.5001 * 10 ** -len(number.partition(".")[2])
            shown, scale = float(number.replace(",", "")), 100 if percent else 1
            assert any(abs(each * scale - shown) <= half for each in stored), (label, number)
            checked += 1
    assert checked >= 5


@pytest.mark.parametrize(
    ("kernels", "factor", "differing"),
    [("", 1.1, []), ("sinkhorn", 0.6, []), ("sinkhorn", 0.3, ["sinkhorn"]), ("", 0.55, ["mean of 10"])],
)
def test_a_run_agrees_only_within_the_noise(tmp_path, kernels, factor, differing):
    rows = read_csv(TABLES["unseen"])
    rows.loc[rows["kernel"].str.startswith(kernels), RATIOS] *= factor
    write_csv(rows, tmp_path / "fresh.csv")
    table = agreement(tmp_path / "fresh.csv", list(TABLES.values()))
    assert list(table.loc[~table["agrees"], "kernel"]) == differing


@pytest.mark.parametrize(
    ("change", "cause"), [({"threads": 64}, "no published row"), ({"version": 2}, "newer")]
)
def test_a_run_that_cannot_be_compared_is_refused(tmp_path, change, cause):
    write_csv(read_csv(TABLES["unseen"]).assign(**change), tmp_path / "fresh.csv")
    with pytest.raises(HotloopError, match=f"fresh.csv: .*{cause}"):
        agreement(tmp_path / "fresh.csv", list(TABLES.values()))
