import os
import signal
import time
from contextlib import suppress

import psutil
import pytest

from hotloop.support.worker import Lost, Worker


@pytest.fixture(params=["spawn", "fork", "clone"])
def worker(request):
    """It evaluates expressions."""
    with (Worker.fork if request.param == "fork" else Worker.spawn)(eval) as started:
        worker = started.clone() if request.param == "clone" else started
        yield worker
        worker.close()


def test_it_stays_alive_between_calls(worker):
    assert [worker.call("__import__('os').getpid()") for _ in range(2)] == [worker.pid] * 2
    assert worker.pid != os.getpid()


def test_a_crash_is_a_value_and_keeps_what_was_yielded(worker):
    lost = worker.call("(n or __import__('os')._exit(7) for n in (2, 1, 0))")
    assert (lost.code, worker.yielded) == (7, [2, 1])
    assert worker.call("1") == lost


def test_a_hang_is_ended_with_all_that_it_started(worker):
    child = psutil.Process(worker.call("__import__('subprocess').Popen(['sleep', '600']).pid"))
    assert worker.call("__import__('time').sleep(600)", timeout=0.05).timed_out
    patience = time.monotonic() + 30
    with suppress(psutil.NoSuchProcess):
        while child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < patience


def test_an_exception_ends_it_and_is_the_last_line_of_its_log(tmp_path):
    with Worker.spawn(eval, log=tmp_path / "log") as worker:
        assert worker.call("1 / 0") == Lost(1, "ZeroDivisionError: division by zero")
    assert "Traceback" in (tmp_path / "log").read_text()


def test_one_that_is_killed_while_idle_says_so(worker):
    os.kill(worker.pid, signal.SIGKILL)
    assert worker.call("1").code == -signal.SIGKILL
