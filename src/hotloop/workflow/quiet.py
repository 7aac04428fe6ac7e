"""Keeps Snakemake itself off the CPUs while a job is timing."""

from typing import Any


def quiet_scheduler(workflow: Any) -> None:
    """Snakemake 9's limit on the job rate adds a wake-up per second for every job that has finished.

    After fifty jobs these take a sixth of a CPU. A local run needs no such limit, and no option turns it off.
    """
    if workflow.local_exec:
        workflow.scheduler.job_rate_limiter = None
