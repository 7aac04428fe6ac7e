"""The environment of a process that times programs."""

import os

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def worker_environment(threads: int) -> dict[str, str]:
    """The user's own settings, such as OMP_PROC_BIND, except for whatever changes the number of threads."""
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_THREAD_LIMIT"}
    return inherited | dict.fromkeys(_THREAD_COUNTS, str(threads)) | {"OMP_DYNAMIC": "false"}


def thread_settings(threads: int) -> dict[str, str]:
    """The part of a worker's environment that steers its threads."""
    settings = worker_environment(threads)
    return {
        name: settings[name] for name in sorted(settings) if name.startswith(("OMP_", "GOMP_", "OPENBLAS_"))
    }
