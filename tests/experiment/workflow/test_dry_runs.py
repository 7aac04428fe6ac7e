import fcntl
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest
import yaml

from hotloop.cli.workflow import init
from hotloop.support.errors import HotloopError

TIMING = {
    "measure",
    "tune_kernel",
    "tune_function",
    "compare",
    "capture_trace",
    "replay_trace",
    "bench_model",
    "accelerate_model",
}


def jobs(output):
    """Each planned job's rule, with the text that describes it."""
    return re.findall(r"^(?:local)?rule (\w+):\n((?:    .*\n)+)", output, re.MULTILINE)


def snakemake(*arguments, cwd):
    result = subprocess.run(
        [sys.executable, "-m", "snakemake", *arguments], cwd=cwd, text=True, capture_output=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.slow
def test_timing_jobs_take_every_core_and_all_jobs_have_logs(study):
    init(study.folder)
    planned = jobs(study.run("-n", "--cores", "37"))
    assert {rule for rule, text in planned if "threads: 37\n" in text} == TIMING
    assert sum(rule == "compare" for rule, _ in planned) == 4
    assert all(
        "log: " in text and "mem_mb=" in text and "runtime=" in text
        for rule, text in planned
        if rule != "all"
    )
    with pytest.raises(HotloopError, match="exists already"):
        init(study.folder)


@pytest.mark.slow
@pytest.mark.release
def test_the_thesis_model_sees_kernels_only_through_their_profile(study, root):
    init(study.folder)
    planned = jobs(study.run("model", "-n", "--configfile", root / "config" / "thesis.yaml"))
    stages = {
        "configure_generator",
        "generate",
        "convert",
        "sample",
        "build",
        "measure",
        "featurise",
        "train",
    }
    assert {rule for rule, _ in planned} == stages | {"model"}
    assert sum(rule == "measure" for rule, _ in planned) == 24


@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.slow
def test_the_reference_dataset_trains_without_measuring(study, root, absolute):
    name = "results/reference/dataset.parquet"
    study.configure(generator={"programs": 0}, dataset={"stored": str(root / name) if absolute else name})
    assert {rule for rule, _ in jobs(study.run("model", "-n"))} == {"unpack", "featurise", "train", "model"}


@pytest.mark.slow
def test_each_compared_mode_searches_once_and_alone(study):
    study.configure(tune={"model": "shipped"}, compare={"modes": ["model", "hybrid", "random"]})
    planned = jobs(study.run("tune", "-n", "--cores", "5"))
    alone = Counter(rule for rule, text in planned if "threads: 5\n" in text)
    assert alone == {"tune_kernel": 4, "search_kernel": 8, "race_leaders": 4, "compare": 4}
    assert {rule for rule, _ in planned} - set(alone) == {"tabulate", "tabulate_modes", "tune"}


@pytest.mark.slow
def test_works_as_a_module_and_measured_search_needs_no_model(tmp_path, root):
    (tmp_path / "Snakefile").write_text(
        f"module hotloop:\n    snakefile: {str(root / 'Snakefile')!r}\n    prefix: 'tuning'\n"
        "    config: {'tune': {'mode': 'measure'}}\n\nuse rule * from hotloop as hotloop_*\n"
    )
    output = snakemake("-n", "--cores", "3", "hotloop_tune", cwd=tmp_path)
    assert {rule for rule, _ in jobs(output)} == {
        f"hotloop_{r}" for r in ("tune_kernel", "compare", "tabulate", "tune")
    }
    assert "output: tuning/results/comparison.csv" in output


@pytest.mark.slow
def test_plain_snakemake_finds_the_profile_and_no_lint(tmp_path, root):
    output = snakemake("--snakefile", root / "Snakefile", "--lint", cwd=tmp_path)
    assert "profiles/default" in output


@pytest.mark.parametrize(
    ("config", "environment", "message"),
    [({"sead": 1}, {}, "Did you mean `seed`?"), ({"seed": 1}, {"CXX": "no-such-compiler"}, "Install g++")],
)
@pytest.mark.slow
def test_a_run_that_cannot_start_says_why_in_one_line(study, config, environment, message):
    study.configure(**config)
    lines = [line for line in study.run(code=1, **environment).splitlines() if "profile" not in line]
    assert len(lines) == 1 and message in lines[0]
    assert not study.results.exists()


@pytest.mark.slow
def test_the_scheduler_sleeps_while_a_job_runs(tmp_path):
    (tmp_path / "Snakefile").write_text(
        "import threading\nfrom hotloop.experiment.workflow.quiet import quiet_scheduler\n"
        "onstart:\n    quiet_scheduler(workflow)\n"
        "onsuccess:\n"
        "    print('timers', sum(isinstance(t, threading.Timer) for t in threading.enumerate()))\n"
        "rule all:\n    input: expand('{n}.txt', n=range(5))\n"
        "rule one:\n    output: '{n}.txt'\n    shell: 'touch {output}'\n"
    )
    assert "timers 0" in snakemake("--cores", "1", "--scheduler", "greedy", cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.release
def test_every_published_table_is_rebuilt_without_measuring(study, root):
    assert {rule for rule, _ in jobs(study.run("reference_figures"))} == {
        "draw_reference",
        "reference_figures",
    }
    tables = {file.stem for file in (root / "results" / "reference").glob("*.csv")}
    drawn = {file.stem for file in (study.results / "reference_figures").glob("*.tex")}
    assert drawn == tables | {"searches_costs"} > {"unseen"}
    assert not (study.results / "figures").exists()


@pytest.mark.slow
def test_a_study_is_drawn_from_the_published_tables(study):
    study.configure(study={"stored": [f"results/reference/{name}.csv" for name in ("variants", "searches")]})
    assert {rule for rule, _ in jobs(study.run("study"))} == {"draw_study", "study"}
    drawn = {file.stem for file in (study.results / "study").glob("*.pdf")}
    assert drawn == {"searches", "searches_costs", "variants", "variants_ablation", "variants_learning_curve"}
    assert "not measured in this run" in (study.results / "study" / "searches.tex").read_text()


@pytest.mark.slow
@pytest.mark.release
def test_figures_are_those_of_the_lanes_that_have_run(study):
    (study.results / "bench").mkdir(parents=True)
    planned = {rule for rule, _ in jobs(study.run("figures", "-n"))}
    assert planned == {"bench_model", "tabulate_bench", "draw_figures", "figures"}


def test_a_broken_configfile_is_named_with_its_line(study):
    (path := study.folder / "mine.yaml").write_text("seed: 1\ntune:\n\tbudget: 5\n")
    assert f"{path}:3: not valid YAML (it has a tab)" in study.run("-n", "--configfile", path, code=1)


@pytest.mark.slow
def test_ctrl_c_ends_a_job_that_is_starting_without_a_traceback(study):
    with subprocess.Popen(
        study.command("reference_figures"),
        text=True,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "rule draw_reference" in line)
        time.sleep(0.5)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode and not list(study.results.glob("reference_figures/*"))


@pytest.mark.slow
def test_a_second_run_in_a_folder_is_refused(study):
    (locks := study.folder / ".snakemake").mkdir()
    with (locks / "hotloop-run.lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another run is working here" in study.run("reference_figures", code=1)


@pytest.mark.slow
def test_on_a_cluster_only_timing_jobs_take_a_node(study):
    init(study.folder)
    study.configure(threads=24, suites=[{"name": "bundled"}, {"name": "own", "path": "functions"}])
    output = study.run("-n", "--profile", "slurm")
    planned = jobs(re.sub(r"^    ", "", output, flags=re.MULTILINE)) + jobs(output)
    alone = {rule for rule, text in planned if "--exclusive" in text and "cpus_per_task=24" in text}
    assert alone == TIMING


@pytest.mark.slow
def test_the_cluster_profile_groups_only_rules_that_exist(study, root):
    profile = yaml.safe_load((root / "workflow/profiles/slurm/config.yaml").read_text())
    assert set(profile["groups"]) < set(re.findall(r"^\w+", study.run("--list-rules"), re.MULTILINE))
