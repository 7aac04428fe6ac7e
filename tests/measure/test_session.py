import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import dace
import numpy as np
import psutil
import pytest

from hotloop.measure.build import build
from hotloop.measure.call import call
from hotloop.measure.group import ROUNDS
from hotloop.measure.limits import Limits
from hotloop.measure.session import BadReference, Session
from hotloop.measure.unvectorized import unvectorized
from hotloop.programs.program import Program
from hotloop.support.errors import HotloopError

QUICK = Limits(memory_mb=256, seconds=0.001)
LOOP = "for (long i = 0; i < N; ++i)"
RIGHT = f"{LOOP} {{ y[i] += x[i]; r[i] = 2 * y[i]; }}"
LATER = "static int calls = 0; if (++calls > 2)"
FAULTS = {
    "segfault": ("*(volatile int*)8 = 1;", "crash", "Segmentation fault"),
    "exit": ('fputs("giving up", stderr); _exit(0);', "crash", "giving up"),
    "late crash": (f"{RIGHT} {LATER} abort();", "crash", "Aborted"),
    "greedy": ("volatile char* volatile all = new char[1L << 30]; all[0] = 1;", "out_of_memory", "256 MB"),
    "one element": (f"{RIGHT} r[617] *= 1 + 1e-8;", "wrong", "__return[617] is"),
    "skipped write": (f"{LOOP} {{ y[i] += x[i]; if (i != 5) r[i] = 2 * y[i]; }}", "wrong", "[5] is nan"),
    "skipped update": (f"{LOOP} r[i] = 2 * (x[i] + y[i]);", "wrong", "y[0] is"),
    "input overwritten": (f"{RIGHT} x[3] = 0;", "wrong", "x[3] is 0"),
    "one past the end": (f"{RIGHT} r[N] = 0;", "wrong", "outside __return"),
    "one before the start": (f"{RIGHT} x[-1] = 0;", "wrong", "outside x"),
    "far past the end": (f"{RIGHT} {LOOP} y[N + i] = 0;", "crash", "Segmentation fault"),
    "late error": (f"{RIGHT} {LATER} r[0] = 0;", "wrong", "on a later call"),
    "unset temporary": (
        f"double* volatile t = new double[1 << 20]; {RIGHT} r[0] += t[999]; delete[] t;",
        "wrong",
        "[0] is nan",
    ),
    "more threads": (f"{RIGHT} omp_set_num_threads(3);", "wrong", "3 threads instead of 2"),
}
OTHERS = {
    "right": RIGHT,
    "reordered": f"{LOOP} {{ r[i] = (x[i] / 3 + y[i] / 3) * 6; y[i] += x[i]; }}",
    "two threads": f"if (omp_get_max_threads() == 2) {RIGHT}",
    "slow": f"usleep(2000); {RIGHT}",
    "hang": "for (;;) pause();",
    "first inputs only": f"{RIGHT} if (x[0] < 60) r[0] = 0;",
}


@pytest.fixture(scope="module")
def binaries(cpp, build_sdfgs):
    codes = {name: fault[0] for name, fault in FAULTS.items()} | OTHERS
    includes = "#include <unistd.h>\n#include <omp.h>\n"
    sdfgs = [cpp(code, global_code=includes) for code in codes.values()]
    return dict(zip(codes, build_sdfgs(sdfgs), strict=True))


@pytest.fixture(scope="module")
def session(cpp, program_of, binaries, server):
    with Session(program_of(cpp(RIGHT)), binaries["right"], 2, QUICK, server=server) as entered:
        yield entered


@pytest.fixture
def sessions(cpp, program_of, build_sdfgs, server):
    """A session whose reference is the first code, and the binaries of the other codes."""

    def make(*codes, dtype=dace.float64, size=1000, inputs=None):
        sdfgs = [cpp(code, dtype) for code in codes]
        reference, *others = build_sdfgs(sdfgs)
        program = program_of(sdfgs[0], size)
        program = replace(program, inputs=inputs or program.inputs)
        return Session(program, reference, 2, QUICK, server=server), *others

    return make


@pytest.mark.parametrize("name", ["right", "reordered", "two threads"])
def test_a_right_candidate_is_timed_on_restored_inputs(session, binaries, name):
    measurement = session.measure(binaries[name])
    assert (measurement.status, measurement.reason, measurement.cut_off) == ("ok", "", False)
    assert measurement.repeats >= QUICK.min_repeats
    assert 0 < measurement.min_s <= measurement.median_s
    assert measurement.noise >= 0
    assert session.verify(binaries[name]) is None


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_costs_one_row(session, binaries, name):
    measurement = session.measure(binaries[name])
    assert (measurement.status, measurement.median_s) == (FAULTS[name][1], None)
    assert FAULTS[name][2] in measurement.reason
    assert session.measure(binaries["right"]).status == "ok"


def test_a_hang_costs_one_row(session, binaries):
    assert session.measure(binaries["hang"], timeout_s=0.2).status == "timeout"
    assert session.measure(binaries["right"]).status == "ok"


def test_timing_stops_early_above_the_cutoff(cpp, program_of, binaries, server):
    limits = Limits(max_repeats=30, seconds=60, max_seconds=60)
    with Session(program_of(cpp(RIGHT)), binaries["right"], 2, limits, server=server) as session:
        whole, cut = session.measure(binaries["slow"]), session.measure(binaries["slow"], cutoff_s=0.0019)
    assert (whole.repeats, whole.cut_off) == (30, False)
    assert cut.cut_off and cut.repeats == 2 * 30 / ROUNDS and cut.median_s >= 0.002


def test_verification_uses_fresh_inputs(session, binaries):
    assert session.measure(binaries["first inputs only"]).status == "ok"
    assert "seed 1" in session.verify(binaries["first inputs only"]).reason


def test_another_signature_is_wrong(session, cpp, build_sdfgs):
    assert "signature differs" in session.measure(build_sdfgs([cpp(RIGHT, dace.float32)])[0]).reason


def test_a_maximum_without_a_start_value_is_found(sessions):
    fold = f"{LOOP} r[0] = fmax(r[0], x[i]);"
    session, unset = sessions(f"r[0] = 0; {fold}", fold)
    with session:
        assert session.verify(unset).status == "wrong"


@pytest.mark.parametrize("dtype", [dace.float32, dace.int32])
def test_what_the_reference_never_writes_may_hold_anything(sessions, dtype):
    half = "for (long i = 0; i < N / 4; ++i) r[i] = x[i];"
    session, filled, lazy = sessions(
        f"{half} r[N - 1] = -1;", f"{LOOP} r[i] = x[i]; r[N - 1] = -1;", half, dtype=dtype
    )
    with session:
        assert session.verify(filled) is None
        assert "__return[999]" in session.measure(lazy).reason


@pytest.mark.parametrize("size", [4, 5000])
@pytest.mark.slow
def test_np_empty_in_an_unsimplified_program(build_sdfgs, server, size):
    @dace.program
    def partly(a: dace.float64[size]):
        out = np.empty_like(a)
        out[1:] = a[1:] * 2
        return out + 1

    @dace.program
    def wholly(a: dace.float64[size]):
        return a * 2 + 1

    sdfg = partly.to_sdfg(simplify=False)
    reference, *others = build_sdfgs([sdfg, partly.to_sdfg(simplify=True), wholly.to_sdfg()])
    program = Program("partly", sdfg, {}, lambda seed: {"a": np.random.default_rng(seed).random(size)})
    with Session(program, reference, 2, QUICK, server=server) as session:
        assert [session.verify(other) for other in others] == [None, None]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.slow
def test_a_long_float32_sum_may_be_reordered_but_not_shortened(sessions, constant):
    size = 4_000_000
    lanes = "float s[64] = {}; for (long i = 0; i < N - %d; ++i) s[i & 63] += x[i];"
    finish = "y[0] = 0; for (int k = 0; k < 64; ++k) y[0] += s[k];"
    inputs = (lambda seed: dict.fromkeys("xy", np.full(size, 0.1, np.float32))) if constant else None
    session, reordered, short = sessions(
        f"float s = 0; {LOOP} s += x[i]; y[0] = s;",
        lanes % 0 + finish,
        lanes % (size // (16 if constant else 200)) + finish,
        dtype=dace.float32,
        size=size,
        inputs=inputs,
    )
    with session:
        assert session.verify(reordered, [0]) is None
        assert session.verify(short, [0]).status == "wrong"


def test_values_of_very_different_sizes_get_the_median_relative_slack(sessions):
    """As in a softmax, rounding a large argument sets the error, and misses some elements by chance."""
    value = "volatile float t = 2000 + (i ? x[i] / 100 : 0); y[i] = expf(t - 2000 - 0.08f * i)"
    session, close, wrong = sessions(
        f"{LOOP} {{ {value}; }}",
        f"{LOOP} {{ {value} * 1.0001f; }}",
        f"{LOOP} {{ {value} * (i ? 1 : 1.01f); }}",
        dtype=dace.float32,
    )
    with session:
        probe = session.probe(session.probe_case(session.inputs(1), session.program.symbols), 10.0, False)
        assert session.verify(close, [0]) is None and session.check(close, probe, 0) is None
        assert session.verify(wrong, [0]).status == session.check(wrong, probe, 0).status == "wrong"


def test_cancellation_in_most_elements_does_not_excuse_the_others(sessions):
    value = "volatile float t = 2000 + x[i]; y[i] = i ? t - 2000 - x[i] + 0.01f : 1000"
    session, wrong = sessions(f"{LOOP} {{ {value}; }}", f"{LOOP} {{ {value}.1f; }}", dtype=dace.float32)
    with session:
        assert session.verify(wrong, [0]).status == "wrong"


def test_a_residual_that_is_all_rounding_error_passes(sessions):
    session, other, wrong = sessions(
        f"{LOOP} {{ volatile double t = x[i] + y[i] * 1.1; r[i] = t - x[i] - y[i] * 1.1; }}",
        f"{LOOP} {{ volatile double t = x[i] + y[i] * 1.1; r[i] = t - y[i] * 1.1 - x[i]; }}",
        f"{LOOP} r[i] = 1e-11;",
    )
    with session:
        assert session.verify(other) is None
        assert session.verify(wrong).status == "wrong"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (f"{LOOP} r[i] = sqrt(20 - x[i]);", "__return is mostly NaN"),
        (f"{LOOP} r[i] = x[i] > 1000;", "__return is all zero"),
        (f"{LOOP} r[i] += x[i];", "__return depends only on memory that is never written"),
        ("r[0] = y[(long)x[0] << 40];", "Segmentation fault"),
    ],
)
def test_a_useless_reference_asks_for_inputs(sessions, code, message):
    with pytest.raises(BadReference, match=f"sample: .*{message}.*--inputs"), sessions(code)[0]:
        pass


def test_a_steady_state_is_timed_but_checked_on_other_values(build_sdfgs, server):
    @dace.program
    def smooth(a: dace.float64[9]):
        a[1:-1] = (a[:-2] + a[2:]) / 2

    @dace.program
    def idle(a: dace.float64[9]):
        a[0] = a[0] * 1

    right, lazy = build_sdfgs([smooth.to_sdfg(), idle.to_sdfg()])
    program = Program("smooth", smooth.to_sdfg(), {}, lambda seed: {"a": np.arange(9.0) ** (1 + seed)})
    with Session(program, right, 2, QUICK, server=server) as session:
        assert [session.measure(binary).status for binary in (right, lazy)] == ["ok", "wrong"]
    with pytest.raises(BadReference, match="no argument gets a new value"):
        Session(program, lazy, 2, QUICK, server=server).__enter__()


def test_a_miscompiled_reference_is_never_trusted(build_sdfgs, server):
    """g++ 12.2 and 13.4 get this wrong with AVX2 or AVX-512. Other compilers may get it right."""

    @dace.program
    def choose(x: dace.int32[3, 400, 7], y: dace.int32[400, 7]):
        for i in range(400):
            for j in range(7):
                if x[0, i, j] > 1:
                    y[i, j] = x[1, i, j] + 26
                else:
                    y[i, j] = x[2, i, j] * 3

    x = np.random.default_rng(0).integers(-3, 10, (3, 400, 7), np.int32)
    inputs, right = {"x": x, "y": 0 * x[0]}, np.where(x[0] > 1, x[1] + 26, x[2] * 3)
    sdfg = choose.to_sdfg()
    (usual,) = build_sdfgs([sdfg])
    (careful,) = build([unvectorized(usual.source)])
    np.testing.assert_array_equal(call(careful, inputs)["y"], right)
    with Session(Program("choose", sdfg, {}, lambda seed: inputs), usual, 2, QUICK, server=server) as session:
        assert session.measure(careful).status == "ok"
        assert (session.measure(usual).status == "ok") == np.array_equal(call(usual, inputs)["y"], right)


def test_one_zero_output_among_others_is_noted(sessions):
    with sessions(f"{LOOP} {{ r[i] = x[i]; y[i] = 0; }}")[0] as session:
        assert session.zero_outputs == ["y"]


def test_bad_limits_and_threads_are_refused(session):
    with pytest.raises(HotloopError, match="timeout_s is 0"):
        Limits(timeout_s=0)
    with pytest.raises(HotloopError, match="threads is 0"):
        Session(session.program, session.reference, 0)


def test_a_killed_server_is_replaced_and_nothing_leaks(cpp, program_of, binaries):
    me = psutil.Process()
    children, descriptors = set(me.children()), me.num_fds()
    with Session(program_of(cpp(RIGHT)), binaries["right"], 1, QUICK) as session:
        (server,) = set(me.children()) - children
        server.kill()
        assert session.measure(binaries["right"]).status == "ok"
        assert session.measure(binaries["two threads"]).status == "wrong"
    assert set(me.children()) == children
    assert me.num_fds() <= descriptors


def test_workers_die_with_their_parent():
    script = """
import sys
from hotloop.measure.server import Server
server = Server(1)
worker = server.clone()
assert worker.call("expect", {}) is None
worker.pause()
print(flush=True)
sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        parent.stdout.readline()
        family = psutil.Process(parent.pid).children(recursive=True)
        os.kill(parent.pid, signal.SIGKILL)
    assert len(family) == 2

    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(alive, family)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(map(alive, family))


def test_candidates_that_take_turns_keep_their_own_fates(session, binaries):
    names = ["slow", "late crash", "right", "one element", "late error", "reordered"]
    results = session.measure_together([binaries[name] for name in names])
    assert [result.status for result in results] == ["ok", "crash", "ok", "wrong", "wrong", "ok"]
    assert results[0].median_s == results[2].anchor_s == results[5].anchor_s >= 0.002
    assert min(results[n].repeats for n in (0, 2, 5)) >= 5


def test_the_anchor_takes_turns_in_every_group(session, binaries, monkeypatch):
    monkeypatch.setattr("hotloop.measure.group.GROUP_BYTES", -1)
    anchor, first, second = session.measure_together([binaries[n] for n in ("slow", "right", "reordered")])
    assert anchor.median_s == first.anchor_s != second.anchor_s >= 0.002


def test_a_failed_anchor_gives_no_ratio(session, binaries):
    for anchor in ("segfault", "late crash"):
        failed, result = session.measure_together([binaries[anchor], binaries["right"]])
        assert (failed.status, result.status, result.anchor_s) == ("crash", "ok", None)
    assert len(session.measure_together([binaries["right"]] * 4, deadline=0)) == 2
