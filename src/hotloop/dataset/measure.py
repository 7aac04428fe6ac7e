"""The third stage: verifies and times a shard. Nothing else should run on the machine meanwhile."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hotloop.dataset.origin import digest, open_program
from hotloop.dataset.store import Store, conditions
from hotloop.dataset.table import MEASUREMENTS, SAMPLES, Row, by_program, load_source, read_rows, write_rows
from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.calibration import calibrate
from hotloop.measure.limits import Limits
from hotloop.measure.machine import describe_machine
from hotloop.measure.server import Server
from hotloop.measure.session import BadReference, Session
from hotloop.programs.program import Program
from hotloop.support.cache import Cache
from hotloop.support.errors import HotloopError, MachineError, refuse_machine_fault
from hotloop.support.results import Failure, Measurement


def measure_builds(
    builds: Path,
    output: Path,
    *,
    threads: int,
    limits: Limits | None = None,
    store: Path | None = None,
    twice: float = 0.0,
) -> bool:
    """Measures what `store` does not hold yet, and adds each result to it at once. True if any timed out.

    The share `twice` of the programs is measured again after all the others, to tell the noise.
    """
    rows = read_rows(builds, SAMPLES)
    limits = limits or Limits()
    # A dataset can do without a program that is too slow to time.
    limits = replace(limits, reference_timeout_s=min(limits.reference_timeout_s, 3 * limits.timeout_s))
    with Server(threads) as server:
        machine, calibration = describe_machine(threads), calibrate(threads)
        folder, usual = store or Cache("measurements").folder, conditions(machine, limits)
        stage, repeat = (_Stage(server, limits, folder, own) for own in (usual, usual | {"again": True}))
        for group in by_program(rows):
            stage.fill(group)
        for group in by_program(rows):
            if int(digest(f"twice {group[0]['program_id']}"), 16) < twice * 16**16:
                again = [row | {"median_s": None, "anchor_s": None} for row in group]
                repeat.fill(again)
                for row, second in zip(group, again, strict=True):
                    row["second_speedup"] = second["speedup"]
    common = asdict(machine) | asdict(calibration)
    filled = ({"repeats": 0, "cut_off": False, "nest_s": row.get("nests") or None} | row for row in rows)
    write_rows((row | common for row in filled), MEASUREMENTS, output)
    return any("timeout_s" in row for row in rows)


class _Stage:
    def __init__(self, server: Server, limits: Limits, folder: Path, conditions: dict[str, Any]) -> None:
        self._server, self._limits, self._folder, self._conditions = server, limits, folder, conditions

    def fill(self, rows: list[Row]) -> None:
        """The rows of one program."""
        if built := [row for row in rows if row["status"] == "ok"]:
            try:
                self._measure(built, rows[0]["reference"])
            except MachineError:  # A killed worker or a deleted binary need not happen twice.
                self._measure(built, rows[0]["reference"])
        for row in rows:
            baseline = row.get("anchor_s") or rows[0].get("median_s")
            row["speedup"] = baseline / row["median_s"] if baseline and row.get("median_s") else None

    def _measure(self, rows: list[Row], reference_source: str) -> None:
        program = _reopen(rows[0])
        if isinstance(program, Failure):
            return _fail(rows, program)
        # These are in the cache, unless the build stage ran on another kind of CPU or long ago.
        sources = [load_source(text) for text in (reference_source, *(row["source"] for row in rows))]
        reference, *binaries = build(sources, self._server.threads)
        if isinstance(reference, Failure):
            return _fail(rows, reference)
        session = Session(program, reference, self._server.threads, self._limits, server=self._server)
        with closing(session):
            try:
                inputs = session.inputs_digest()
            except HotloopError as error:
                return _fail(rows, Failure("load_error", str(error)))
            store = Store(self._folder, self._conditions, reference.key, inputs, self._limits.timeout_s)
            built = {binary.key: binary for binary in binaries if isinstance(binary, Binary)}
            if missing := [binary for key, binary in built.items() if key not in store.records]:
                # The untransformed program always takes part, so that every speedup is from the same moments.
                anchor = binaries[0] if rows[0]["baseline"] and isinstance(binaries[0], Binary) else reference
                _measure(session, [anchor, *(binary for binary in missing if binary is not anchor)], store)
        for row, result in zip(rows, binaries, strict=True):
            row.update(asdict(result) if isinstance(result, Failure) else store.records[result.key])


def _reopen(row: Row) -> Program | Failure:
    try:
        program, program_id, _ = open_program(Path(row["path"]), json.loads(row["symbols"]))
    except HotloopError as error:
        return Failure("load_error", str(error))
    if program_id != row["program_id"]:
        return Failure(
            "load_error", f"{row['path']}: changed since its schedules were sampled. Sample it again."
        )
    return program


def _measure(session: Session, binaries: list[Binary], store: Store) -> None:
    slow_reference = False
    last = [
        len(each.source.c.nests) - 1 if each.source.c and each.source.c.nests else None for each in binaries
    ]
    measurements: Sequence[Measurement]
    try:
        measurements = session.measure_nests(binaries, last)
    except BadReference as error:
        reason = f"in the untransformed program, {error.failure.reason}"
        measurements = [Measurement("unverifiable", reason)] * len(binaries)
        slow_reference = error.failure.status == "timeout"
    for binary, measurement in zip(binaries, measurements, strict=True):
        if binary.key not in store.records:
            store.add(binary.key, measurement, slow_reference or measurement.status == "timeout")


def _fail(rows: list[Row], failure: Failure) -> None:
    refuse_machine_fault(failure.reason, rows[0]["path"])
    for row in rows:
        row.update(asdict(failure))
