"""Every lane through a real SLURM."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from hotloop.experiment.workflow.cluster import submitting_cpus

QUICK = ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def on_slurm(study, every_lane, namespaces, require, tmp_path):
    """Runs the targets, checks what each job asked for, and gives the jobs."""
    require(
        all(map(shutil.which, ("slurmd", "munged", "ip"))), "needs SLURM: apt-get install slurm-wlm iproute2"
    )
    del every_lane["suites"][1]
    every_lane["dataset"] = {"schedules": 2}
    study.configure(**every_lane)
    command = [Path(__file__).with_name("with_slurm.sh"), tmp_path / "slurm", "timeout", "-k", "10", "1200"]

    def run(*targets):
        words = [*command, *study.command(*targets, "--profile", "slurm", *QUICK)]
        result = subprocess.run(words, text=True, capture_output=True)
        assert result.returncode == 0, result.stdout + result.stderr
        lines = (tmp_path / "slurm/jobs.txt").read_text().splitlines()
        jobs = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]
        assert {job["JobState"] for job in jobs} == {"COMPLETED"}
        assert all(job["TimeLimit"] != "UNLIMITED" and job["MinMemoryNode"] != "0" for job in jobs)
        timing = ("measure", "tune_kernel", "capture_trace", "bench_model", "accelerate_model")
        for job in jobs:
            assert (job["OverSubscribe"] == "NO") == any(rule in job["Comment"] for rule in timing), job
        return jobs

    return run


@pytest.mark.slow
def test_a_cluster_measures_a_shard_on_a_node_of_its_own(study, on_slurm):
    jobs = on_slurm(shard := "results/dataset/measured/generated-0000.parquet")
    assert sorted({job["OverSubscribe"] == "NO" for job in jobs}) == [False, True]
    assert list(pd.read_parquet(study.folder / shard)["status"]) == ["ok"] * 6


@pytest.mark.slow
@pytest.mark.release
def test_a_cluster_run_equals_a_local_one(study, second_study, every_lane, on_slurm, tmp_path):
    jobs = on_slurm()
    assert 2 * len(jobs) < len(list((study.results / "logs").rglob("*.log")))

    assert set(pd.read_csv(study.results / "comparison.csv")["status"]) == {"ok"}
    assert set(pd.read_csv(study.results / "bench/results.csv")["status"]) == {"ok"}
    assert "covering 100.0% of it" in (page := (study.results / "report.html").read_text())
    assert "Measured with hotloop" in page
    assert "Nothing to be done" in study.run()

    shutil.copytree(study.folder / "my suite", second_study.folder / "my suite")
    second_study.configure(**every_lane | {"trace": {}, "bench": {}, "accelerate": {}})
    sampled = "results/dataset/sampled/generated-0000.parquet"
    second_study.run(sampled)
    for folder in ("programs/mlir", "programs/sdfg"):
        assert files(study.results / folder) == files(second_study.results / folder) != {}
    assert (study.folder / sampled).read_bytes() == (second_study.folder / sampled).read_bytes()
    assert json.loads((study.results / "manifest.json").read_text())["outputs"]

    study.run("--report", tmp_path / "snakemake.html")
    assert "comparison.csv" in (tmp_path / "snakemake.html").read_text()


def test_a_job_plans_with_the_cpus_of_the_host_that_submitted_it(monkeypatch):
    monkeypatch.setenv("HOTLOOP_SUBMITTING_CPUS", "4093")
    job, run = (type("Workflow", (), {"is_main_process": main}) for main in (False, True))
    assert submitting_cpus(job) == 4093
    assert submitting_cpus(run) == submitting_cpus(job) != 4093
