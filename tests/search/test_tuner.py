import json
import subprocess
import sys
from dataclasses import replace

import dace
import numpy as np
import pytest

import hotloop
from hotloop.codegen.sdfg import versions
from hotloop.measure.binary import Binary
from hotloop.measure.session import Session
from hotloop.programs.load import load_program
from hotloop.schedule import plan
from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate, Space
from hotloop.search import baselines
from hotloop.tree.expr import Const, op
from hotloop.tree.nodes import Assign
from hotloop.tree.walk import transform

SMALL = {"symbols": {"N": 300}, "budget": 120, "threads": 2, "cache": False, "progress": False}
PLAIN_DACE = """
import sys, dace, numpy as np
compiled = dace.SDFG.from_file("tuned.sdfg").compile()
for n in (1, 2, 37, 400):
    a, out = np.random.default_rng(n).random((n, n)), np.empty(n)
    compiled(a=a, out=out, N=n)
    np.testing.assert_allclose(out, ((a - 0.5) ** 2).sum(axis=0), rtol=1e-12)
assert "hotloop" not in sys.modules
"""


def is_right(sdfg, run_sdfg):
    a = np.random.default_rng(0).random((7, 7))
    out = run_sdfg(sdfg, {"a": a, "out": np.zeros(7)}, {"N": 7})["out"]
    return np.allclose(out, ((a - 0.5) ** 2).sum(axis=0), rtol=1e-12)


@pytest.fixture(scope="module")
def tuned(kernel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("résultats d'été") / "out"
    return hotloop.tune(kernel, folder, max_candidates=4, **SMALL), folder


def test_the_record_holds_the_evidence(tuned):
    result, folder = tuned
    record = json.loads((folder / "result.json").read_text())
    assert sorted(path.name for path in folder.iterdir()) == [
        "kernel.c",
        "kernel.h",
        "measurements.json",
        "result.json",
        "schedule.json",
        "tuned.sdfg",
    ]
    assert (record["version"], record["baseline"], record["symbols"]) == (1, "auto_optimize", {"N": 300})
    assert [candidate["status"] for candidate in record["candidates"]] == ["ok"] * 4
    assert len({candidate["schedule"] for candidate in record["candidates"]}) == 4
    gain = record["gains"]["auto_optimize"]
    # An interval that was not computed from the turns would have no width.
    assert 0 < gain["low"] < gain["high"] and gain["speedup"] == result.speedup
    assert gain["speedup"] == pytest.approx(gain["rival_s"] / record["median_s"])
    assert record["kernel"]["gains"]["tuned.sdfg"]["rival_s"] == record["median_s"]
    assert all(
        record["phases"][name] > 0 for name in ("plan", "generate", "build", "check", "time", "export")
    )
    assert 0 <= record["phases"]["other"] < record["seconds"]
    assert record["machine"]["threads"] == 2 and record["summary"] in str(result)


def test_daces_passes_run_once_for_a_program(kernel, tuned, monkeypatch):
    monkeypatch.setattr(baselines, "generate_source", None)
    assert isinstance(baselines.prepare(Space(load_program(kernel, SMALL["symbols"]))).auto_optimize, Binary)


@pytest.mark.slow
def test_plain_dace_runs_the_tuned_file_at_other_sizes(tuned, tmp_path):
    (tmp_path / "tuned.sdfg").write_bytes((tuned[1] / "tuned.sdfg").read_bytes())
    subprocess.run([sys.executable, "-c", PLAIN_DACE], cwd=tmp_path, check=True)


def test_the_saved_schedule_replays_to_the_saved_program(tuned, kernel, build_sdfgs):
    result, folder = tuned
    replayed = Space(load_program(kernel, {"N": 300})).replay(Schedule.read(folder / "schedule.json")).sdfg()
    first, second = build_sdfgs([dace.SDFG.from_json(replayed.to_json()), result.sdfg])
    assert first.key == second.key


def test_model_mode_times_nothing_and_still_verifies(kernel, run_sdfg):
    result = hotloop.tune(kernel, mode="model", max_candidates=12, **SMALL)
    assert result.median_s is None and not result.gains and "not timed" in result.summary
    assert all(each["median_s"] is None and each["predicted_s"] > 0 for each in result.candidates)
    assert [each["schedule"] for each in result.candidates if each["status"] == "ok"] == [result.schedule]
    assert result.predicted_speedup > 1 and is_right(result.sdfg, run_sdfg)


@pytest.mark.slow
@pytest.mark.release
def test_the_shipped_model_needs_no_torch_and_warns_of_unseen_machines(kernel, tmp_path):
    kernel.to_sdfg().save(str(tmp_path / "kernel.sdfg"))
    script = """
import sys, hotloop
result = hotloop.tune("kernel.sdfg", symbols={"N": 30}, mode="model", max_candidates=1, threads=5)
assert "torch" not in sys.modules
assert any("has not seen 5 threads (trained on 1 to 2)" in note for note in result.notes), result.notes
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.release
@pytest.mark.release
def test_random_mode_follows_the_seed(kernel):
    first, second = (hotloop.tune(kernel, mode="random", max_candidates=2, seed=5, **SMALL) for _ in range(2))
    schedules = [[each["schedule"] for each in result.candidates] for result in (first, second)]
    assert schedules[0] == schedules[1] and len(schedules[0]) == 2


@pytest.mark.slow
def test_a_budget_below_the_set_up_buys_the_first_schedule(kernel, run_sdfg):
    result = hotloop.tune(kernel, **SMALL | {"budget": 0.01})
    assert [each["status"] for each in result.candidates] == ["ok"]
    assert "auto_optimize" not in result.schedule
    assert any("time for the first schedule only" in note for note in result.notes)
    assert is_right(result.sdfg, run_sdfg)


@pytest.mark.slow
def test_a_wrong_candidate_never_wins(kernel, run_sdfg, monkeypatch):
    def sabotage(draft):
        def off(node):
            return (
                Assign(node.target, op("+", node.value, Const(1e-6))) if isinstance(node, Assign) else node,
            )

        tree = replace(draft.tree, body=transform(draft.tree.body, off))
        draft.candidate = Candidate(Schedule((), (Clean(),)), draft.candidate.opened, tree)

    monkeypatch.setattr(plan, "PASSES", (*plan.PASSES, sabotage))
    result = hotloop.tune(kernel, max_candidates=2, **SMALL)
    assert [each["status"] for each in result.candidates] == ["wrong"] * 2
    assert result.summary.startswith("No schedule passed the checks, so the original is returned.")
    assert result.winner != "hotloop" and is_right(result.sdfg, run_sdfg)


@pytest.mark.slow
def test_a_wrong_version_for_other_sizes_never_wins(kernel, run_sdfg, monkeypatch):
    def versioned(tree, general):
        tree = versions.versioned(tree, general)
        (branch,) = tree.body
        return replace(tree, body=(replace(branch, orelse=branch.orelse[:1]),))

    monkeypatch.setattr("hotloop.codegen.sdfg.versioned", versioned)
    result = hotloop.tune(kernel, max_candidates=1, **SMALL)
    assert "in the version for other sizes" in result.candidates[0]["reason"]
    assert result.winner != "hotloop" and is_right(result.sdfg, run_sdfg)


@pytest.mark.slow
def test_the_original_is_the_baseline_where_auto_optimize_is_wrong(kernel, run_sdfg, monkeypatch):
    def empty(sdfg):
        for state in sdfg.states():
            state.remove_nodes_from(state.nodes())

    monkeypatch.setattr(baselines, "stock_auto_optimize", empty)
    monkeypatch.setenv("DACE_progress", "0")  # A setting of its own keeps this out of the others' cache.
    result = hotloop.tune(kernel, max_candidates=1, **SMALL)
    assert result.baseline == "original" and set(result.gains) == {"original"}
    assert any(note.startswith("auto_optimize failed (wrong") for note in result.notes)
    assert is_right(result.sdfg, run_sdfg)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"mode": "fast"}, "Choose from: hybrid"),
        ({"budget": float("nan")}, "positive number of seconds"),
        ({"threads": 0}, "threads is 0"),
        ({"beam_width": 1.5}, "beam_width is 1.5"),
        ({"model": "nowhere.npz"}, "nowhere.npz: no such model"),
        ({"output": __file__}, "not a folder"),
    ],
)
def test_bad_options_are_named(kernel, options, message):
    with pytest.raises(hotloop.HotloopError, match=message):
        hotloop.tune(kernel, **SMALL | options)


@pytest.mark.slow
def test_a_winner_that_loses_the_last_race_gives_way(kernel, monkeypatch):
    def race(self, contenders, seconds, min_rounds=5):
        """Our schedule wins the choice of finalists, and then loses to its rivals."""
        lost = "winner" in contenders and "N == 40" in contenders["winner"].source.body
        return {
            name: [2.0 if lost and name == "winner" else 0.5 if name == "0" else 1.0] for name in contenders
        }

    monkeypatch.setattr(Session, "race", race)
    result = hotloop.tune(kernel, max_candidates=1, **SMALL | {"symbols": {"N": 40}})
    assert result.winner != "hotloop" and result.speedup == 1
