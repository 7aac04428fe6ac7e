"""What a cluster job must know of the run that submitted it. It reads the Snakefile again on its node."""

import os
from typing import Any

from hotloop.measure.machine import available_cpus

_CPUS = "HOTLOOP_SUBMITTING_CPUS"


def submitting_cpus(workflow: Any) -> int:
    """The CPUs of the run's first process, so that all its jobs make the same plan."""
    if workflow.is_main_process or _CPUS not in os.environ:
        os.environ[_CPUS] = str(available_cpus())
    return int(os.environ[_CPUS])
