"""Workers that stay alive between candidates, and what a search needs to keep its budget."""

import math
import time
from dataclasses import replace

import psutil
import pytest

from hotloop.measure.build import build
from hotloop.measure.limits import Limits
from hotloop.measure.server import OutOfTime
from hotloop.measure.session import Session
from hotloop.measure.source import NAME
from hotloop.support.cache import Cache

QUICK = Limits(seconds=0.001, timeout_s=3600)
LOOP = "for (long i = 0; i < N; ++i)"
RIGHT = f"{LOOP} {{ y[i] += x[i]; r[i] = 2 * y[i]; }}"
LOG = 'FILE* log = fopen("%s", "a"); fprintf(log, "%s:%%d ", getpid()); fclose(log);'
CODES = {
    "right": RIGHT,
    "other": f"{RIGHT} r[0] += 0 * y[0];",
    "slow": f"usleep(20000); {RIGHT}",
    "very slow": f"usleep(300000); {RIGHT}",
    "hang": "for (;;) pause();",
    "no results": f"{LOOP} y[i] += x[i];",
    "late stray write": f"static int calls = 0; {RIGHT} if (++calls > 3) x[7] = 0;",
}
NESTS = f"""
extern "C" int {NAME}_nests(void*, void**, double* seconds, int last) {{
    for (int n = 0; n <= last; ++n) seconds[n] = 0.001 * (n + 1);
    return 0;
}}
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("pool") / "log"


@pytest.fixture(scope="module")
def binaries(cpp, build_sdfgs, log):
    includes = "#include <unistd.h>\n"
    sdfgs = [
        cpp(LOG % (log, name.replace(" ", "_")) + code, global_code=includes) for name, code in CODES.items()
    ]
    return dict(zip(CODES, build_sdfgs(sdfgs), strict=True))


@pytest.fixture
def session(cpp, program_of, binaries, server, log):
    with Session(program_of(cpp(RIGHT)), binaries["right"], 2, QUICK, server=server) as entered:
        log.write_text("")
        yield entered


def processes(log, name=""):
    """The process of each call."""
    return [int(call.split(":")[1]) for call in log.read_text().split() if call.startswith(name)]


def test_one_worker_times_all_candidates_until_one_fails(session, binaries, log):
    for names in (["right", "other"], ["other", "slow"]):
        assert {each.status for each in session.measure_together([binaries[n] for n in names])} == {"ok"}
    (worker,) = set(processes(log))
    assert "__return[0] is nan" in session.measure(binaries["no results"]).reason
    assert processes(log, "no_results") == [worker]
    assert not psutil.pid_exists(worker)
    assert session.measure(binaries["right"]).status == "ok"


@pytest.mark.parametrize("cheap_check", [0, math.inf])
def test_a_stray_write_is_blamed_on_its_author(session, binaries, monkeypatch, cheap_check):
    monkeypatch.setattr("hotloop.measure.contestant._CHEAP_CHECK", cheap_check)
    results = session.measure_together([binaries[n] for n in ("right", "late stray write", "other")])
    assert [each.status for each in results] == ["ok", "wrong", "ok"]
    assert "x[7] is 0" in results[1].reason


def test_a_stray_write_that_does_not_recur_still_fails_a_candidate(
    session, binaries, cpp, build_sdfgs, monkeypatch, tmp_path
):
    monkeypatch.setattr("hotloop.measure.contestant._CHEAP_CHECK", 0)
    once = f'static int calls = 0; {RIGHT} if (++calls == 2 && !mkdir("{tmp_path}/done", 0700)) x[7] = 0;'
    (stray,) = build_sdfgs([cpp(once, global_code="#include <sys/stat.h>\n")])
    results = session.measure_together([binaries["right"], stray, binaries["other"]])
    assert sorted(each.status for each in results) == ["ok", "ok", "wrong"]


def test_verification_has_a_new_worker_for_each_seed(session, binaries, log):
    assert session.measure(binaries["other"]).status == "ok"
    assert session.verify(binaries["other"], (0, 1)) is None
    assert len(set(processes(log, "other"))) == 3


def test_the_reference_runs_once_for_each_seed(session, binaries, log):
    assert [session.verify(binaries["other"], (0, 1, 2)) for _ in range(2)] == [None, None]
    assert len(processes(log, "right")) == 2


def test_a_slow_references_outputs_serve_later_sessions(session, binaries, server, log, monkeypatch):
    monkeypatch.setattr("hotloop.measure.case.BUSY", 1)

    def runs(program, threads=2):
        log.write_text("")
        with Session(
            program, binaries["very slow"], threads, QUICK, server=server if threads == 2 else None
        ) as later:
            assert later.reference_s >= 0.3
            assert [later.measure(binaries[name]).status for name in ("right", "no results")] == [
                "ok",
                "wrong",
            ]
        return len(processes(log, "very_slow"))

    program = session.program
    other = replace(program, inputs=lambda seed: program.inputs(seed + 9))
    assert [runs(program), runs(program), runs(other), runs(program, 1)] == [1, 0, 1, 1]
    for entry in Cache("references").folder.glob("*.npz"):
        entry.write_bytes(entry.read_bytes().replace(b"@", b"A"))
    assert runs(program) == 1


def test_a_clear_loser_is_called_once(session, binaries, log):
    anchor, loser = session.measure_together([binaries["right"], binaries["very slow"]], cutoff_s=0.001)
    assert (anchor.cut_off, loser.status, loser.cut_off, loser.repeats) == (False, "ok", True, 1)
    assert loser.median_s >= 0.3
    assert len(processes(log, "very_slow")) == 1


def test_a_deadline_ends_a_call_and_blames_nobody(session, binaries):
    with session.until(time.monotonic() + 0.3):
        assert session.measure_together([binaries["hang"], binaries["right"]]) == []
    for step in (session.measure, session.verify, lambda binary: session.race({"hang": binary}, 1)):
        with session.until(time.monotonic() + 0.3), session.until(math.inf), pytest.raises(OutOfTime):
            step(binaries["hang"])
    with session.until(0), pytest.raises(OutOfTime):
        session.verify(binaries["right"], [5])
    assert session.verify(binaries["right"], [5]) is None
    assert session.measure(binaries["right"]).status == "ok"


def test_a_deadline_ends_the_reference(session, binaries, server):
    stuck = Session(session.program, binaries["hang"], 2, QUICK, server=server)
    with stuck.until(time.monotonic() + 0.3), pytest.raises(OutOfTime), stuck:
        pass


def test_each_phase_gets_its_seconds(session, binaries):
    before = dict(session.phases.seconds)
    assert set(before) == {"inputs", "reference"}
    result = session.measure(binaries["slow"])
    assert session.phases.seconds["check"] >= 0.02
    assert session.phases.seconds["time"] >= 0.02 * result.repeats
    assert session.phases.seconds["reference"] == before["reference"]


def test_nests_are_timed_up_to_the_last_and_whole_calls_are_checked(session, binaries):
    sources = [binaries[name].source for name in ("right", "other", "no results")]
    timed = build([replace(each, key=f"{each.key}n", body=each.body + NESTS) for each in sources])
    anchor, other, wrong = session.measure_nests(timed, [2, 1, 1])
    assert anchor.nests == other.anchor_nests == pytest.approx((0.001, 0.002, 0.003))
    assert (*other.nests, other.median_s) == pytest.approx((0.001, 0.002, 0.003))
    assert (wrong.status, wrong.nests) == ("wrong", ())


def test_large_arrays_are_in_one_worker_at_a_time(session, binaries, log, monkeypatch):
    monkeypatch.setattr("hotloop.measure.case.LARGE_BYTES", 0)
    session.measure(binaries["right"])
    (worker,) = set(processes(log))
    assert session.verify(binaries["other"], [1]) is None
    assert not psutil.pid_exists(worker)
    log.write_text("")
    samples = session.race({name: binaries[name] for name in ("right", "no results", "other")}, 1e-6)
    assert (len(samples["right"]), samples["no results"].status, len(samples["other"])) == (5, "wrong", 5)
    assert processes(log, "right")[-1] == processes(log, "other")[-1]
