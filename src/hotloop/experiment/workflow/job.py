"""What every stage script does around its work."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hotloop.experiment.workflow.locks import announce_job
from hotloop.runtime.compiler import NARROWER
from hotloop.support.errors import one_message
from hotloop.support.worker import collect_seldom


@contextmanager
def job(snakemake: Any) -> Iterator[None]:
    """Sends all output, that of child processes too, to the rule's log."""
    with open(snakemake.log[0], "w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("hotloop").setLevel(logging.INFO)
    # DaCe looks for cmake and ninja on PATH, and the environment need not be activated.
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
    )
    if narrower := snakemake.params.get("vector_bytes"):
        os.environ[NARROWER] = str(narrower)
    announce_job()
    collect_seldom()
    with one_message():
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        yield
