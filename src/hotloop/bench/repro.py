"""`repro.sh`, and what it calls for a backend that has no tools of its own."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hotloop.bench.backends.base import Backend, Job
from hotloop.bench.entrant import Setting, race
from hotloop.bench.placement import choose_cpus
from hotloop.bench.plugins import load_plugin
from hotloop.bench.record import LOG, REPRO, Record
from hotloop.bench.remote import RemoteSteps
from hotloop.support.errors import HotloopError

_TIMEOUT_S = 3600.0
_HEAD = """#!/bin/sh
# Compiles, runs and checks this row again, and fails if its outputs are wrong. It changes nothing here.
set -eu
cd -- "$(dirname -- "$0")"
# The tools on PATH come first, then those that made the record.
PATH="$PATH":{tools}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"""


def write_script(backend: Backend, tolerances: Any) -> None:
    body = backend.script(tolerances) or 'TMPDIR="$scratch" hotloop repro .'
    script = backend.job.folder / REPRO
    script.write_text(
        _HEAD.format(tools=shlex.quote(str(Path(sys.executable).parent))) + body + "\n", encoding="utf-8"
    )
    script.chmod(0o755)


def repeat(row: Path) -> str:
    """Works on a copy, with the row's own tuning config. Raises HotloopError unless the outputs are right."""
    record = Record.read(row)
    if not record.tuning:
        raise HotloopError(f"{row}: this row got no further than: {record.reason}")
    settings, (name, _, target) = record.settings, record.backend.partition(":")
    threads, node = settings["threads"], settings["numa_node"]
    cpus: Sequence[int] = settings["cpus"]
    if not set(cpus) <= os.sched_getaffinity(0):
        cpus, node = choose_cpus(threads), None
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(row, Path(scratch, "row"), ignore=shutil.ignore_patterns(LOG))
        job = Job(
            folder,
            threads,
            tuple(cpus),
            record.source["frontend"],
            record.tuning["config"]["name"],
            target or None,
            tuple(settings["iree_flags"]) * name.startswith("iree-"),
            settings["budget"],
        )

        def start(running: bool) -> RemoteSteps:
            environment = load_plugin("backend", name).environment if running else None
            return RemoteSteps(folder / LOG, threads, cpus, node, _TIMEOUT_S, environment)

        entrant = Setting(name, job, start, record.source["tolerances"])
        try:
            entrant.compile(extra_s=job.budget)
            entrant.load()
            race([entrant], settings["seconds"])
            entrant.finish()
        finally:
            entrant.close()
        if entrant.failure:
            print((folder / LOG).read_text(errors="replace"), file=sys.stderr)
            raise HotloopError(f"{row.resolve()}: {entrant.failure.status}: {entrant.failure.reason}")
    then = f"; the record has {recorded:.4g} ms" if (recorded := record.measured.get("median_ms")) else ""
    return (
        f"{record.model} on {record.backend} is right, within {entrant.facts['max_abs_error']:.2g}. "
        f"It takes {entrant.timing()['median_ms']:.4g} ms{then}."
    )
