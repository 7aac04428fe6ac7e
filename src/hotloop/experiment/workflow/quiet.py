"""Keeps Snakemake off the CPUs while a job is timing, and its jobs silent after Ctrl-C."""

import signal
from functools import partial
from typing import Any


def quiet_scheduler(workflow: Any) -> None:
    """Snakemake 9's limit on the job rate adds a wake-up per second for every job that has finished.

    After fifty jobs these take a sixth of a CPU. A local run needs no such limit, and no option turns it off.
    """
    if workflow.local_exec:
        workflow.scheduler.job_rate_limiter = None


def hold_interrupts(workflow: Any) -> None:
    """Ctrl-C would end a script that is still importing with a traceback.

    The threads that start local jobs block the signal. Their jobs inherit that, until `job` lets it through.
    """
    if pool := getattr(workflow.scheduler._executor, "pool", None):
        pool._initializer = partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGINT])
