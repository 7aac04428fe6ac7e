"""One tiny real run, killed in each of its stages."""

import contextlib
import hashlib
import json
import os
import re
import signal
import subprocess
import time
from collections import Counter

import pandas as pd
import psutil
import pytest

from hotloop.costmodel.predict import CostModel

pytestmark = pytest.mark.slow

WITH_WORKERS = {"sample", "measure", "tune_kernel", "capture_trace", "bench_model"}


def marked(mark):
    """The living processes that a run has started, whoever their parent now is."""
    return [
        process
        for process in psutil.process_iter(["environ", "status", "cmdline"])
        if (process.info["environ"] or {}).get("STARTED_BY") == mark and process.info["status"] != "zombie"
    ]


def kill_in_a_new_stage(study, killed, output):
    """Runs until a rule starts that has not been killed yet, and kills it. False once the run has ended."""
    mark = str(output)
    with output.open("w") as file:
        process = subprocess.Popen(
            study.command("--cores", "2"),
            stdout=file,
            stderr=file,
            start_new_session=True,
            env=os.environ | {"STARTED_BY": mark},
        )
    try:
        deadline, began = time.monotonic() + 600, time.time()
        while process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
            started = re.findall(r"rule (\w+):\n(?:    .*\n)*?    log: (.*)\n", output.read_text())
            logs = {rule: study.folder / log for rule, log in started if rule not in killed}
            if new := [rule for rule, log in logs.items() if log.exists() and log.stat().st_mtime > began]:
                killed.update(new)
                time.sleep(2.5 if set(new) & WITH_WORKERS else 0.05)
                break
        else:
            assert process.poll() == 0, output.read_text()
            return False
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    deadline = time.monotonic() + 60  # A compiler finishes its file.
    while left := marked(mark):
        assert time.monotonic() < deadline, [process.info["cmdline"] for process in left]
        time.sleep(0.1)
    return True


@pytest.mark.parametrize(
    "stages",
    [{"measure", "tune_kernel"}, pytest.param(None, marks=pytest.mark.release)],
    ids=["timing", "all"],
)
def test_a_run_that_is_killed_in_each_stage_ends_in_the_report(study, every_lane, tmp_path, stages):
    study.configure(**every_lane)
    planned = re.findall(r"^(?:local)?rule (\w+):", study.run("-n"), re.MULTILINE)

    spared = set(planned) - {"all", *stages} if stages else set()
    killed, finished, output = set(spared), Counter(), tmp_path / "output"
    while True:
        going = kill_in_a_new_stage(study, killed, output)
        finished.update(re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", output.read_text()))
        if not going:
            break
    assert killed == set(planned) - {"all"}
    assert Counter(planned) >= finished > Counter(["all"])  # No finished job ran again.

    dataset = pd.read_parquet(study.results / "dataset.parquet")
    assert dict(dataset[dataset["baseline"]][["program", "status"]].values) == {
        "program_000000": "ok", "program_000001": "ok", "double": "ok", "cut off": "load_error",
    }  # fmt: skip
    metrics = json.loads((study.results / "model" / "metrics.json").read_text())
    assert (
        sum(metrics["splits"][name]["rows"] for name in ("train", "validation"))
        == (dataset["status"] == "ok").sum()
        > 3
    )
    assert metrics["fine_tuned"] and metrics["splits"]["kernels"]["programs"] == 1
    assert {"none", "search", "random"} == set(dataset["sampler"])
    CostModel.load(study.results / "model" / "model.npz")

    table = pd.read_csv(study.results / "comparison.csv").set_index(["kernel", "contender"])
    assert list(table.loc["columns", "status"]) == ["ok"] * 4
    assert list(table.loc["fatal", "status"]) == ["crash"] * 4
    assert (study.results / "tune" / "good" / "columns" / "tuned.sdfg").is_file()
    modes = pd.read_csv(study.results / "modes.csv")
    assert set(modes["mode"]) == {"hybrid", "model"} and (modes["speedup"] > 0).all()
    page = (study.results / "report.html").read_text()
    assert "This is a small run" in page and "hotloop has no result for 1 kernel" in page
    assert "Before: the shipped model" in page and "Speedup against search time" in page
    assert "my_model.build" in page and "covering 100.0% of it" in page
    assert len(list((study.results / "trace" / "my_model.build" / "synth").glob("*.et"))) == 16
    backends = pd.read_csv(study.results / "bench" / "results.csv")
    assert list(backends["status"]) == ["ok", "ok"] and "Peak memory, MB" in page
    assert all((study.results / "bench" / script).is_file() for script in backends["repro"])
    assert "my model.py:gated" in page and "Measured with hotloop" in page
    assert not [*study.folder.rglob(".dacecache"), *study.folder.rglob("_dacegraphs")]

    manifest = json.loads((study.results / "manifest.json").read_text())
    assert manifest["outputs"]["report.html"] == hashlib.sha256(page.encode()).hexdigest()
    assert (manifest["seeds"], manifest["config"]["tune"]["budget"]) == ({"run": 0, "programs": [0, 1]}, 6)

    study.run("figures")
    drawn = {file.stem: file.read_text() for file in (study.results / "figures").glob("*.tex")}
    assert set(drawn) >= {"comparison", "modes", "backends", "cost_model", "traces", "accelerate"}
    assert "good/columns" in drawn["comparison"] and "unseen" not in drawn

    assert "Nothing to be done" in study.run("--cores", "1")
    study.configure(**every_lane | {"model": every_lane["model"] | {"epochs": 3}})
    planned = study.run("-n")
    assert "rule train:" in planned and "rule measure:" not in planned
