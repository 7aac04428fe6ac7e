from itertools import groupby

import pytest

from hotloop.measure.session import Session
from hotloop.programs.program import NumpyReference

RIGHT = "for (long i = 0; i < N; ++i) { y[i] += x[i]; r[i] = 2 * y[i]; }"
NUMPY = """
import os
import resource
import time
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_info

def right(x, y, factor):
    assert {pool["num_threads"] for pool in threadpool_info()} <= {1, 2}
    y += x
    return factor * y

def forgets(x, y, factor):
    return factor * (x + y)

def short(x, y, factor):
    return right(x, y, factor)[1:]

def silent(x, y, factor):
    y += x

def raises(x, y, factor):
    raise ValueError("no such luck")

def logs_process(x, y, factor, log, start_s):
    if str(os.getpid()) not in Path(log).read_text().split():
        time.sleep(start_s)
        Path(log).write_text(f"{Path(log).read_text()} {os.getpid()}")
    return right(x, y, factor)

def logs_faults(x, y, factor, log):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    np.ones(5_000_000)
    Path(log).write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before))
    return right(x, y, factor)

def logs(x, y, factor, name, log):
    others = [other for other in psutil.Process().parent().children() if other.pid != os.getpid()]
    with open(log, "a") as file:
        print(name, sum(other.status() == psutil.STATUS_STOPPED for other in others), file=file)
    return right(x, y, factor)
"""


@pytest.fixture
def numpy(tmp_path):
    file = tmp_path / "référence numpy.py"
    file.write_text(NUMPY)
    return lambda function, **more: NumpyReference(
        str(file), function, ("x", "y", "factor", *more), {"factor": 2, **more}
    )


@pytest.fixture(scope="module")
def binaries(cpp, build_sdfgs):
    codes = {
        "right": RIGHT,
        "sleeps": f"usleep(3000); {RIGHT}",
        "wrong": f"{RIGHT} r[1] = 0;",
        "tires": f"static int calls = 0; if (++calls > 1) abort(); {RIGHT}",
    }
    sdfgs = [cpp(code, global_code="#include <unistd.h>\n") for code in codes.values()]
    return dict(zip(codes, build_sdfgs(sdfgs), strict=True))


@pytest.fixture(scope="module")
def session(cpp, program_of, binaries, server):
    with Session(program_of(cpp(RIGHT)), binaries["right"], 2, server=server) as entered:
        yield entered


def test_every_contender_gets_samples_or_a_failure(session, binaries, numpy):
    results = session.race({**binaries, "numpy": numpy("right")}, seconds=0.01)
    assert list(results) == [*binaries, "numpy"]
    assert all(len(results[name]) >= 5 for name in ("right", "sleeps", "numpy"))
    assert min(results["sleeps"]) >= 0.003
    assert (results["wrong"].status, results["tires"].status) == ("wrong", "crash")


def test_a_race_of_failures_ends(session, binaries):
    assert session.race({"wrong": binaries["wrong"]}, seconds=600)["wrong"].status == "wrong"


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("forgets", "y[0] is"),
        ("short", "shape (999,)"),
        ("silent", "returns nothing"),
        ("raises", "no such luck"),
    ],
)
def test_numpy_is_checked_too(session, numpy, function, reason):
    assert reason in session.race({"numpy": numpy(function)}, seconds=0.01)["numpy"].reason


def test_turns_rotate_while_the_others_are_stopped(session, numpy, tmp_path):
    log = tmp_path / "log"
    session.race({name: numpy("logs", name=name, log=str(log)) for name in "abc"}, seconds=1e-6, min_rounds=3)
    calls = [line.split() for line in log.read_text().splitlines()][3:]
    turns = [list(group) for _, group in groupby(calls, lambda call: call[0])]
    assert "".join(turn[0][0] for turn in turns) == "bca" + "cab" + "abc"
    assert any(stopped == "2" for _, stopped in calls)


@pytest.mark.slow
def test_only_a_contender_that_is_slow_to_start_keeps_its_process(session, numpy, tmp_path):
    starts = {tmp_path / "quick": 0, tmp_path / "slow": 1}
    for log in starts:
        log.touch()
    contenders = {log.name: numpy("logs_process", log=str(log), start_s=s) for log, s in starts.items()}
    session.race(contenders, seconds=9)
    assert [len(log.read_text().split()) for log in starts] == [3, 1]


def test_numpy_allocates_without_page_faults(session, numpy, tmp_path):
    session.race({"numpy": numpy("logs_faults", log=str(tmp_path / "log"))}, seconds=1e-6)
    assert int((tmp_path / "log").read_text()) < 10
