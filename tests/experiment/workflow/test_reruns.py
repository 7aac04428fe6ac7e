"""What a change to a finished run makes stale."""

import re
from types import SimpleNamespace

import pytest

from hotloop.experiment.workflow.generation import file_settings
from hotloop.experiment.workflow.timeouts import note_timeout, timeout_params
from hotloop.support.codehash import content_hash

FILES = (".parquet", ".json", ".csv", ".cfg", ".npz", ".svg", ".html")


def test_only_code_counts_in_a_source_file(tmp_path):
    def digest(text):
        (tmp_path / "kernel.py").write_text(text)
        return content_hash(tmp_path / "kernel.py")

    plain = digest("def f(x):\n    return x + '#a'\n")
    assert plain == digest('# Why.\n\ndef f( x ):\n    """What."""\n    return x + "#a"  # How.\n')
    assert plain != digest("def f(x):\n    return x + '#b'\n")


def test_only_settings_count_in_a_generator_config(tmp_path):
    (tmp_path / "my.cfg").write_text("# a = 1\nb=2 // c = 3\n\n d = 4 # Why.")
    assert file_settings(str(tmp_path / "my.cfg")) == {"b": "2", "d": "4"}


def test_a_higher_timeout_changes_a_param_only_of_a_job_that_hit_the_lower(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def watched(kernel, timeout):
        return timeout_params("tune", timeout)["outgrown_timeout"]({"kernel": kernel})

    before = watched("slow", 10)
    notes = timeout_params("tune", 10)["timeout_notes"]({"kernel": "slow"}, None)
    note_timeout(SimpleNamespace(timeout=10, timeout_notes=notes))
    assert watched("quick", 20) == watched("slow", 10) == before != watched("slow", 20) == watched("slow", 30)


@pytest.mark.slow
def test_timeouts_and_comments_rerun_nothing(study, every_lane):
    study.configure(**every_lane)
    # Snakemake records the params of each job whose outputs it is told to take as they are.
    planned = study.run("-n")
    for outputs in re.findall(r"^    output: (.*)", planned, re.MULTILINE):
        for path in (study.folder / name for name in outputs.split(", ")):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch() if path.suffix in FILES else path.mkdir(exist_ok=True)
    study.run("--touch", "--forceall")

    for section in ("tune", "trace", "bench", "measure"):
        every_lane[section] = every_lane.get(section, {}) | {"timeout": 5000}
    every_lane["dataset"] |= {"sample_timeout": 5000, "build_timeout": 5000}
    study.configure(**every_lane)
    for path in study.folder.glob("my*/**/*.py"), study.folder.glob("*.py"):
        for file in path:
            file.write_text(f"# A comment.\n{file.read_text()}")
    assert "Nothing to be done" in study.run("-n")

    (kernel,) = study.folder.rglob("columns_dace.py")
    kernel.write_text(kernel.read_text().replace("+ 1", "+ 2"))
    planned = study.run("-n")
    assert "rule tune_kernel:" in planned and "rule bench_model:" not in planned
