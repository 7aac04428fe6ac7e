"""The comparison itself, with a frontend and backends that another package installs."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hotloop
from hotloop.bench.changes import compare_runs
from hotloop.bench.placement import choose_cpus
from hotloop.support.errors import HotloopError

PLUGIN = """
import os, time
import numpy as np
import hotloop

class Doubling(hotloop.Frontend):
    reference = "arithmetic"
    accepts = classmethod(lambda cls, model, inputs: model == {"double": True})
    arrays = lambda self: [np.array(self.inputs, np.float32)]
    expected = lambda self: [2 * self.arrays()[0]]
    evaluate = lambda self, arrays: [2 * arrays[0]]
    export = lambda self: (
        "func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {"
        "%0 = arith.addf %x, %x : tensor<3xf32> return %0 : tensor<3xf32>}"
    )

class Plain(hotloop.Backend):
    compile = lambda self: hotloop.Compiled()
    load = lambda self: None
    run = lambda self, inputs: [2 * inputs[0]]
    describe = lambda self: hotloop.Runtime(self.job.threads, "Python")

class Greedy(Plain):
    describe = lambda self: hotloop.Runtime(self.job.threads + 1, "Python")

class Crashing(Plain):
    load = lambda self: os.abort()

class Hanging(Plain):
    compile = lambda self: time.sleep(1000)

class Drifting(Plain):
    calls = 0
    def run(self, inputs):
        self.calls += 1
        return [2 * inputs[0] + (self.calls > 1)]

class Forgetful(Plain):
    run = lambda self, inputs: [2 * np.where(np.isnan(inputs[0]), 0, inputs[0])]

class Choosy(Plain):
    variants = ("default", "quick", "cheating")
    def run(self, inputs):
        time.sleep({"default": 0.05, "quick": 0.001}.get(self.job.variant, 0))
        return [inputs[0] * (1 if self.job.variant == "cheating" else 2)]
"""
BACKENDS = ["Plain", "Greedy", "Crashing", "Hanging", "Drifting", "Forgetful", "Choosy", "Absent"]
SPEC = """module @spec attributes { transform.with_named_sequence } {
  transform.named_sequence @main(%op: !transform.any_op {transform.readonly}) -> !transform.any_op
      attributes { iree_codegen.tuning_spec_entrypoint } {
    transform.yield %op : !transform.any_op
  }
}"""


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    home = tmp_path_factory.mktemp("plugin")
    points = "\n".join(f'{name.lower()} = "outside:{name}"' for name in BACKENDS)
    (home / "outside.py").write_text(PLUGIN)
    (home / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "hatchling.build"\n[project]\nname = "outside"\n'
        'version = "1.2"\n[tool.hatch.build]\ninclude = ["outside.py"]\n'
        f'[project.entry-points."hotloop.frontends"]\ndoubling = "outside:Doubling"\n'
        f'[project.entry-points."hotloop.backends"]\n{points}\n'
    )
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--target", home / "site", home]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (home / "m.py").write_text("def f():\n    return {'double': True}, (1, 2, 3)\n")
    path = os.pathsep.join(filter(None, [str(home / "site"), os.environ.get("PYTHONPATH")]))

    def run(*arguments):
        line = [Path(sys.executable).parent / "hotloop", *arguments]
        return subprocess.run(
            line, cwd=home, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
        )

    return run


def table(folder):
    with (folder / "results.csv").open() as file:
        return {row["backend"]: row for row in csv.DictReader(file)}


def record(folder, backend):
    return json.loads((folder / table(folder)[backend]["log"]).with_name("record.json").read_text())


@pytest.fixture(scope="module")
def mixed(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    (folder / "spec.mlir").write_bytes(b"\xef\xbb\xbf" + SPEC.replace("\n", "\r\n").encode())
    backends = "plain,greedy,crashing,drifting,forgetful,choosy,absent,iree-cpu,iree-cup,inductor"
    options = ["--threads", "1", "--seconds", "0.05", "--tuning-spec", folder / "spec.mlir"]
    return folder, command("bench", "m.py:f", "-o", folder, "--backends", backends, *options)


@pytest.mark.slow
def test_each_failure_is_a_row_with_its_cause_and_log_and_the_others_run(mixed):
    folder, done = mixed
    rows = table(folder)
    assert {name for name, row in rows.items() if row["status"] == "ok"} == {
        "plain",
        "greedy",
        "choosy",
        "iree-cpu",
    }
    for name, status, cause in [
        ("crashing", "crashed", "aborted during load"),
        ("drifting", "wrong", "output 0[0] is 3.0"),
        ("forgetful", "wrong", "with NaN among the inputs"),
        ("absent", "unavailable", "cannot be loaded"),
        ("iree-cup", "unavailable", "Did you mean `iree-cpu`?"),
        ("inductor", "unsupported", "runs pytorch models"),
    ]:
        row = rows[name]
        assert (row["status"], row["median_ms"]) == (status, "") and cause in row["note"]
        assert str(folder / row["log"]) in done.stdout and (folder / row["log"]).exists()
    assert done.returncode == 1 and "Traceback" not in done.stderr


@pytest.mark.slow
def test_another_thread_count_gets_no_ratio(mixed):
    rows = table(mixed[0])
    assert rows["plain"]["speedup"] and not rows["greedy"]["speedup"]
    assert "thread count is 2, not 1" in rows["greedy"]["note"]


@pytest.mark.slow
def test_the_fastest_right_setting_wins_and_is_timed_again_beside_the_defaults(mixed):
    tuning = record(mixed[0], "choosy")["tuning"]
    assert [each["status"] for each in tuning["tried"]] == ["ok", "ok", "wrong"]
    assert tuning["config"]["name"] == "quick" and tuning["over_defaults"]["low"] > 1
    assert "did not work: cheating" in table(mixed[0])["choosy"]["note"]


@pytest.mark.slow
def test_iree_tries_its_flag_sets_with_the_users_spec(mixed):
    made = record(mixed[0], "iree-cpu")
    assert [each["status"] for each in made["tuning"]["tried"]] == ["ok"] * 4
    assert "spec_sha256" in made["tuning"]["config"] and made["versions"]["outside"] == "1.2"
    assert made["runtime"]["driver"] == "local-sync" and len(made["runtime"]["cpus"]) == 1
    subprocess.run([mixed[0] / table(mixed[0])["iree-cpu"]["repro"]], check=True)


@pytest.mark.slow
def test_a_hang_ends_and_earlier_rows_are_kept_without_a_ratio(command, mixed, tmp_path):
    folder = shutil.copytree(mixed[0], tmp_path / "again")
    command("bench", "m.py:f", "-o", folder, "--backends", "hanging", "--threads", "1", "--timeout", "5")
    rows = table(folder)
    assert rows["hanging"]["status"] == "timeout" and "compile took" in rows["hanging"]["note"]
    assert (
        rows["plain"]["median_ms"] and not rows["plain"]["speedup"] and "earlier run" in rows["plain"]["note"]
    )


@pytest.mark.slow
def test_compare_names_the_regression_and_the_settings_that_differ(command, mixed, tmp_path):
    old, new = (shutil.copytree(mixed[0], tmp_path / name) for name in ("old", "new"))
    for folder, slowed, noisy in ((old, 1, 1), (new, 2, 1.2)):
        rows = table(folder)
        rows["iree-cpu"] |= {"median_ms": slowed, "spread": 0.01}
        rows["plain"] |= {"median_ms": noisy, "spread": 0.1}
        with (folder / "results.csv").open("w", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, list(rows["plain"]))
            writer.writeheader()
            writer.writerows(rows.values())
    changed = (new / rows["iree-cpu"]["log"]).with_name("record.json")
    changed.write_text(changed.read_text().replace("target-cpu=host", "target-cpu=generic"))
    worse, better = command("compare", old, new), command("compare", new, old / "results.csv")
    assert worse.returncode == 1 and "REGRESSION m.f, iree-cpu, 1 thread: 1 ms to 2 ms" in worse.stdout
    assert "now with --iree-llvmcpu-target-cpu=generic" in worse.stdout and "plain" not in worse.stdout
    assert better.returncode == 0 and "2.00x faster" in better.stdout


@pytest.mark.slow
@pytest.mark.release
def test_repro_checks_signed_integers(tmp_path):
    (tmp_path / "m.py").write_text(
        "import numpy as np\ndef f():\n"
        "    return lambda x: ((x - 4).T, x.sum()), np.arange(6, dtype=np.int32).reshape(2, 3)\n"
    )
    quick = {"threads": 1, "seconds": 0.01, "search_flags": False}
    rows = hotloop.benchmark(
        f"{tmp_path}/m.py:f", tmp_path, backends=["iree-cpu", "iree-cpu:nonsense"], **quick
    )
    script = tmp_path / rows[0]["repro"]
    subprocess.run([script], check=True)
    np.save(script.with_name("expected_1.npy"), np.int64(16))
    assert "[FAILED] result[1]" in subprocess.run([script], capture_output=True, text=True).stdout

    assert rows[1]["status"] == "failed" and "Unknown CPU" in rows[1]["note"]
    assert "--iree-llvmcpu-target-cpu=nonsense" in record(tmp_path, "iree-cpu:nonsense")["compiler_flags"]


HEAD = "model,backend,status,threads,median_ms\n"


def test_a_row_that_stops_working_is_a_regression(tmp_path):
    (tmp_path / "a").write_text(HEAD + "m,b,ok,1,5\n")
    (tmp_path / "b").write_text(HEAD + "m,b,wrong,1,\n")
    assert [change.regression for change in compare_runs(tmp_path / "a", tmp_path / "b")[0]] == [True]


def test_compare_prints_accents_in_an_ascii_locale(tmp_path):
    (tmp_path / "été").write_text(HEAD + "modèle,b,ok,1,9\n", encoding="utf-8")
    (tmp_path / "b").write_text(HEAD + "modèle,b,ok,1,3\n", encoding="utf-8")
    done = subprocess.run(
        [Path(sys.executable).with_name("hotloop"), "compare", "été", "b"],
        cwd=tmp_path,
        capture_output=True,
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    )
    assert done.returncode == 0 and "modèle, b, 1 thread: 9 ms to 3 ms" in done.stdout.decode(), done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column"),
        (HEAD + "m,b,ok", "cut off"),
        (HEAD + "m,b,ok,1,nan", "no time"),
        (HEAD + "m,b,OK,1,5", "is no status"),
        (HEAD, "no row with"),
    ],
)
def test_a_damaged_table_is_refused(tmp_path, text, message):
    (tmp_path / "results.csv").write_text(text)
    with pytest.raises(HotloopError, match=message):
        compare_runs(tmp_path, tmp_path)


def test_cpus_are_chosen_among_those_allowed():
    last = max(os.sched_getaffinity(0))
    assert choose_cpus(4, str(last)) == (last,)
    for arguments, message in (
        ((1, "99999"), "not available"),
        ((1, "a"), "no list"),
        ((1, None, 999), "no NUMA"),
    ):
        with pytest.raises(HotloopError, match=message):
            choose_cpus(*arguments)
