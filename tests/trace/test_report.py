"""The page and the CSV files."""

import csv
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from hotloop.trace.analyse.summary import analysis_of
from hotloop.trace.report.page import render
from tests.trace.loops import training
from tests.trace.recording import collective, compute, run_of

ODD = """=1+1 <b onclick='x'>"$a_$</b><script>"""


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags += [tag, *(name for name, _ in attrs)]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def odd(tmp_path):
    for each in training(loader=lambda rank, step: 5000, label=ODD):
        each.save(tmp_path / "run <é>")
    return tmp_path / "run <é>"


def test_labels_stay_text_in_the_csv_files(command, odd, tmp_path):
    printed = command("hotloop", "trace", "analyze", odd, "--table", "labels", "--csv", tmp_path / "csv")
    assert ODD in printed and "Findings" not in printed
    with (tmp_path / "csv" / "labels.csv").open() as file:
        assert f"'{ODD}" in [row["name"] for row in csv.DictReader(file)]
    assert "could be overwritten" in command(
        "hotloop", "trace", "report", odd, "-o", odd / "kineto.1.json", code=1
    )


@pytest.mark.slow
def test_a_browser_shows_the_findings_first_and_labels_as_text(command, odd, tmp_path, require):
    require(browser := shutil.which("chromium"), "needs Chromium: apt-get install chromium")
    command("hotloop", "trace", "report", odd, "-o", file := tmp_path / "report.html")
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking "
        "disable-component-update"
    )
    flags += f" disable-sync user-data-dir={tmp_path}/profile dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    words = [browser, *(f"--{flag}" for flag in flags.split()), file.as_uri()]
    page = Page(subprocess.run(words, capture_output=True, text=True, check=True, timeout=120).stdout)
    assert ODD in page.texts and not {"script", "onclick", "src"} & set(page.tags)
    assert page.texts.index("The run waits for its DataLoader") < page.texts.index("critical path")
    assert page.tags.count("svg") == 3


@pytest.mark.parametrize("nodes", [[compute(0, 0)], [compute(0, 5, name=ODD), collective(1, 7, 0)]])
def test_a_foreign_et_gets_a_page(nodes):
    page = Page(render(analysis_of(run_of(nodes, nodes)), ODD))
    assert "Findings" in page.texts and not {"script", "onclick"} & set(page.tags)
