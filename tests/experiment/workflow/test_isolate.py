import os
import signal
import subprocess
import time

import psutil
import pytest

from hotloop.codegen.toolchain import find_toolchain
from hotloop.experiment.workflow.isolate import isolated
from hotloop.support.errors import HotloopError, MachineError
from hotloop.support.results import Failure


def refuse():
    raise HotloopError("why")


@pytest.mark.parametrize(
    ("function", "result"),
    [
        (lambda: "x" * 10**6, "x" * 10**6),
        (refuse, Failure("load_error", "why")),
        (lambda: {}["key"], Failure("crash", "KeyError: 'key'")),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), Failure("crash", "its process died with status -9")),
    ],
    ids=["value", "refusal", "exception", "death"],
)
def test_every_end_is_a_value(function, result):
    assert isolated(function, 60) == result


def test_work_that_was_killed_once_runs_again(tmp_path):
    def work():
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "done"

    assert isolated(work, 60) == "done"


def test_a_missing_compiler_is_no_failure_of_a_kernel(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(MachineError, match="no-such-compiler"):
        isolated(find_toolchain, 60)


def test_a_hang_leaves_no_process(tmp_path):
    def hang():
        (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
        time.sleep(60)

    assert isolated(hang, 0.5).status == "timeout"
    pid = int((tmp_path / "pid").read_text())
    for _ in range(200):
        if not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.05)
    pytest.fail("the grandchild is still running")
