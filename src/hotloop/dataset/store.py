"""Every finished measurement, kept where a workflow engine does not delete it."""

import hashlib
import json
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hotloop.errors import HotloopError
from hotloop.measure.limits import Limits
from hotloop.measure.machine import Machine
from hotloop.measure.results import Measurement
from hotloop.measure.toolchain import find_toolchain
from hotloop.measure.worker import KILLED, worker_environment

VERSION = 1


def conditions(machine: Machine, limits: Limits) -> dict[str, Any]:
    """All that a measurement depends on, other than the program."""
    settings = worker_environment(machine.threads)
    return {
        "machine": asdict(machine),
        "toolchain": find_toolchain().key,
        "limits": {name: float(value) for name, value in asdict(limits).items()},
        "settings": {
            name: settings[name] for name in settings if name.startswith(("OMP_", "GOMP_", "OPENBLAS_"))
        },
    }


def read_records(path: Path) -> dict[str, dict[str, Any]]:
    """By the key of the generated code."""
    records: dict[str, dict[str, Any]] = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            record = json.loads(line)
            version, code = record.pop("version"), record.pop("code")
        except (ValueError, KeyError, AttributeError):
            continue  # Cut off when a run was killed; that candidate is measured again.
        if version != VERSION:
            raise HotloopError(
                f"{path}: has format version {version}, and this is {VERSION}. "
                "Upgrade hotloop, or use another store."
            )
        records.setdefault(code, record)
    return records


class Store:
    """The measurements of one program on one set of inputs: a file to which each adds a line of JSON."""

    def __init__(self, folder: Path, conditions: dict[str, Any], reference: str, inputs: str) -> None:
        key = hashlib.sha256(json.dumps([conditions, reference, inputs], sort_keys=True).encode()).hexdigest()
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{key[:32]}.jsonl"
        self.records = read_records(self._path)

    def add(self, code: str, measurement: Measurement) -> None:
        record = asdict(measurement) | {"measured_at": datetime.now(UTC).isoformat(timespec="seconds")}
        self.records[code] = record
        if KILLED in measurement.reason:
            return
        # One write, which starts its own line whatever an earlier run left behind.
        line = "\n" + json.dumps({"version": VERSION, "code": code, **record})
        with self._path.open("ab", buffering=0) as file:
            file.write(line.encode())
