"""Every finished measurement, kept where a workflow engine does not delete it."""

import contextlib
import hashlib
import json
from dataclasses import asdict, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hotloop.codegen.toolchain import find_toolchain
from hotloop.measure.build import build_key
from hotloop.measure.environment import thread_settings
from hotloop.measure.limits import Limits
from hotloop.measure.machine import Machine
from hotloop.support.codehash import code_hash
from hotloop.support.errors import refuse_machine_fault
from hotloop.support.formats import Format
from hotloop.support.results import Measurement

FORMAT = Format("a file of measurements", "Delete it.")
_FIELDS = {field.name for field in fields(Measurement)}


def conditions(machine: Machine, limits: Limits) -> dict[str, Any]:
    """All that a measurement depends on, other than the program. One that timed out notes its timeout."""
    return {
        "machine": asdict(machine),
        "toolchain": build_key(find_toolchain()),
        # The programs' code makes up the inputs that a candidate is verified on.
        "code": code_hash("hotloop.dataset.measure"),
        "limits": {name: float(value) for name, value in asdict(limits).items() if "timeout" not in name},
        "settings": thread_settings(machine.threads),
    }


def read_records(path: Path, timeout_s: float = 0.0) -> dict[str, dict[str, Any]]:
    """By the key of the generated code. Damaged lines are left out, as is what had less than `timeout_s`."""
    records: dict[str, dict[str, Any]] = {}
    try:
        lines = path.read_bytes().splitlines()
    except OSError:
        return records
    for line in lines:
        with contextlib.suppress(ValueError, KeyError, AttributeError, TypeError):
            record = json.loads(line)
            if type(version := record.pop("version")) is not int or version < 1:
                continue
            record = FORMAT.upgrade(record, version, path)
            code = record.pop("code")
            if record.keys() >= _FIELDS and record.get("timeout_s", timeout_s) >= timeout_s:
                records.setdefault(code, record)
    return records


class Store:
    """The measurements of one program on one set of inputs: a file to which each adds a line of JSON."""

    def __init__(
        self, folder: Path, conditions: dict[str, Any], reference: str, inputs: str, timeout_s: float = 0.0
    ) -> None:
        key = hashlib.sha256(json.dumps([conditions, reference, inputs], sort_keys=True).encode()).hexdigest()
        self._path, self._timeout_s = folder / f"{key[:32]}.jsonl", timeout_s
        self.records = read_records(self._path, timeout_s)

    def add(self, code: str, measurement: Measurement, timed_out: bool = False) -> None:
        """Raises MachineError for a measurement that a fault of the machine has spoiled."""
        refuse_machine_fault(measurement.reason, "Running a program")
        record = asdict(measurement) | {"measured_at": datetime.now(UTC).isoformat(timespec="seconds")}
        if timed_out:
            record["timeout_s"] = self._timeout_s
        self.records[code] = record
        # One write, which starts its own line whatever an earlier run left behind.
        line = "\n" + json.dumps({"version": FORMAT.version, "code": code, **record})
        with contextlib.suppress(OSError):  # The next run measures it again.
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab", buffering=0) as file:
                file.write(line.encode())
