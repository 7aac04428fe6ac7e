"""Runs the compiler within limits, and tells a fault of the source from a fault of the machine."""

import contextlib
import functools
import math
import os
import re
import resource
import signal
import subprocess
from pathlib import Path

from hotloop.support.errors import MachineError, refuse_machine_fault
from hotloop.support.results import Failure

COMPILER_BYTES = 6 * 2**30

_SEARCH_PATHS = (
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_RUN_PATH",
    "COMPILER_PATH",
)
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_SIGNALS = "|".join(str(signal.strsignal(number)) for number in _FROM_OUTSIDE)
# As the drivers of g++ and clang, and collect2, report the death of a program that they started.
_KILLED = re.compile(rf"({_SIGNALS}) signal terminated|execute command: ({_SIGNALS})|\[({_SIGNALS})\]")
_NO_MEMORY = re.compile(r"memory exhausted|out of memory|Cannot allocate|allocation fail|failed to map")
_QUOTED_SOURCE = re.compile(r"^ *\d* \|.*$", re.MULTILINE)


class Starved(MachineError):
    """The compiler was killed or got too little memory. A smaller job may still succeed."""


class Rejected(Exception):
    """The compiler's Failure and its output."""


def search_paths() -> list[str | None]:
    """The settings that decide which headers and libraries the compiler finds."""
    return [os.environ.get(name) for name in _SEARCH_PATHS]


@functools.cache
def version_of(compiler: str) -> str:
    """Empty if it does not run."""
    try:
        result = subprocess.run([compiler, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return result.stdout.partition("\n")[0]


def run_compiler(command: list[str], seconds: float, folder: Path) -> tuple[Failure | None, str]:
    """What is wrong with the source, and the compiler's messages. Raises MachineError for other faults."""
    if seconds <= 0:
        return Failure("build_timeout", "no time was left to build it"), ""
    # The limits also end a compiler whose parent was killed. The user's own may be lower.
    limits = f"ulimit -t {math.ceil(seconds) + 5}; ulimit -v {COMPILER_BYTES // 1024}"
    with subprocess.Popen(
        ["/bin/sh", "-c", f'{{ {limits}; }} 2>/dev/null; exec "$@"', "sh", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env=os.environ | {"LC_ALL": "C", "TMPDIR": str(folder)},
        process_group=0,
    ) as process:
        try:
            log = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            return Failure("build_timeout", f"the compiler took more than {seconds:.3g} s"), ""
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode == 0:
        return None, log
    _refuse_faults(command[0], process.returncode, _QUOTED_SOURCE.sub("", log), folder)
    message = re.search(r"(error: |undefined reference|cannot find).*", log)
    reason = message[0] if message else log.strip() or f"the compiler ended with status {process.returncode}"
    return Failure("build_error", reason[:400]), log


def _refuse_faults(compiler: str, status: int, log: str, folder: Path) -> None:
    # A shell script around the compiler reports a signal as 128 more than its number.
    if -status in _FROM_OUTSIDE or status - 128 in _FROM_OUTSIDE or _KILLED.search(log):
        raise Starved(
            f"{compiler} was killed from outside, perhaps because the machine ran out of memory. "
            "Free some memory, and run the command again."
        )
    # A source that drives the compiler up to our own limit fails on every machine.
    if _NO_MEMORY.search(log) and _peak_bytes() < COMPILER_BYTES / 2:
        raise Starved(
            f"{compiler} ran out of memory. Free some or raise `ulimit -v`, and run the command again."
        )
    if not _NO_MEMORY.search(log):
        refuse_machine_fault(f"{log} {signal.strsignal(-status) if status < 0 else ''}", folder)


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
