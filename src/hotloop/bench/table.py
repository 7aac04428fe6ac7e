"""`results.csv`: the readable part of the records, with the ratios that are fair."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hotloop.bench.record import FINE, LOG, NAME, REPRO, STATUSES, Record
from hotloop.measure.statistics import speedup
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text, write_text
from hotloop.support.formats import Format

FORMAT = Format("a table of `hotloop bench`", "Restore the file.")
TABLE = "results.csv"
MAX_TABLE_BYTES = 16 * 2**20
_NUMBERS = (
    "median_ms", "spread", "speedup", "speedup_low", "speedup_high", "compile_s", "tuning_s", "first_call_ms",
    "peak_mb", "max_abs_error",
)  # fmt: skip
COLUMNS = (
    "model", "backend", "status", "threads", *_NUMBERS, "baseline", "threads_used", "config", "config_id",
    "note", "repro", "log", "version",
)  # fmt: skip
_BASELINES = ("eager", "tensorflow", "iree-cpu")
_ORDER = ("eager", "inductor", "hotloop", "onnxruntime", "jit", "tensorflow", "iree-cpu", "dace")
_FORMULA = ("=", "+", "-", "@")

Line = dict[str, Any]


def rows_in(folder: Path) -> list[Path]:
    return sorted(file.parent for file in folder.glob(f"*/{NAME}"))


def write_table(folder: Path, rows: Sequence[Path] | None = None) -> None:
    """`rows` are folders below `folder`; by default those directly in it."""
    rows = rows_in(folder) if rows is None else rows
    groups: dict[Any, dict[Path, Record]] = defaultdict(dict)
    for row in rows:
        record = Record.read(row)
        groups[record.model, record.settings["threads"]][row] = record
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for _, group in sorted(groups.items()):
        writer.writerows({key: _cell(value) for key, value in line.items()} for line in _lines(folder, group))
    write_text(folder / TABLE, text.getvalue())


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.5g}"
    # A spreadsheet would evaluate it.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value


def _unfair(record: Record, latest: str) -> str | None:
    asked, used = record.settings["threads"], record.runtime["threads"]
    if record.run != latest:
        return "no ratio: it is from an earlier run"
    if used is None:
        return f"no ratio: it ran on {record.runtime['device']}, which has no thread count"
    if used != asked:
        return f"no ratio: its thread count is {used}, not {asked}"
    if not set(record.runtime["cpus"]) <= set(record.settings["cpus"]):
        return "no ratio: it left the CPUs that it was given"
    return None


def _lines(folder: Path, group: Mapping[Path, Record]) -> list[Line]:
    def place(name: str, order: Sequence[str]) -> tuple[int, str]:
        return (order.index(name) if name in order else len(order)), name

    latest = max(record.run for record in group.values())
    unfair = {record.backend: _unfair(record, latest) for record in group.values() if record.status == "ok"}
    fair = [record for record in group.values() if unfair.get(record.backend, "") is None]
    baseline = min(fair, key=lambda record: place(record.backend, _BASELINES), default=None)
    lines = []
    for row, record in sorted(group.items(), key=lambda item: place(item[1].backend, _ORDER)):
        relative = Path(".", row.relative_to(folder)).as_posix()
        relative = f"./{relative}" if relative.startswith(_FORMULA) else relative
        line = {name: record.measured.get(name) for name in _NUMBERS} | {
            "model": record.model,
            "backend": record.backend,
            "status": record.status,
            "threads": record.settings["threads"],
            "threads_used": record.runtime.get("threads"),
            "config": record.tuning.get("config", {}).get("name"),
            "config_id": record.tuning.get("id"),
            "note": "; ".join(filter(None, [record.reason, unfair.get(record.backend), *record.notes])),
            "repro": f"{relative}/{REPRO}" if (row / REPRO).exists() else None,
            "log": f"{relative}/{LOG}",
            "version": FORMAT.version,
        }
        if baseline and record in fair:
            gain = speedup(*(each.measured["turn_medians_ms"] for each in (baseline, record)))
            ratios = (1.0, 1.0, 1.0) if record is baseline else gain
            line |= dict(zip(("speedup", "speedup_low", "speedup_high"), ratios, strict=True))
            line["baseline"] = baseline.backend
        lines.append(line)
    return lines


def read_table(path: Path) -> list[Line]:
    """Numbers are floats or None."""
    reader = csv.DictReader(io.StringIO(read_text(path, MAX_TABLE_BYTES)), strict=True)
    try:
        if missing := [key for key in COLUMNS[:5] if key not in (reader.fieldnames or ())]:
            raise HotloopError(f"{path}: there is no column `{missing[0]}`. Name a table of `hotloop bench`.")
        return [_typed(line, path) for line in reader if any(line.values())]
    except (ValueError, TypeError, csv.Error) as error:
        raise HotloopError(
            f"{path}:{reader.line_num}: cut off or damaged ({error}). Restore the file."
        ) from None


def _typed(line: Line, path: Path) -> Line:
    line = FORMAT.upgrade(line, int(line.get("version") or 1), path)
    if None in line or None in line.values():
        raise ValueError("it has another number of columns")
    if line["status"] not in STATUSES:
        raise ValueError(f"{line['status']!r} is no status")
    numbers = {name: float(line[name]) if line.get(name) else None for name in _NUMBERS}
    if line["status"] == "ok" and not 0 < (numbers["median_ms"] or 0) < float("inf"):
        raise ValueError("the row is ok and has no time")
    return dict.fromkeys(COLUMNS, "") | line | numbers | {"threads": int(line["threads"])}


def as_text(lines: Sequence[Line], folder: Path) -> str:
    """For a terminal."""

    def number(value: float | None, form: str = ".3g") -> str:
        return "" if value is None else f"{value:.0f}" if value >= 100 else format(value, form)

    cells = [
        [
            "model",
            "threads",
            "backend",
            "status",
            "median ms",
            "spread",
            "speedup",
            "compile s",
            "first ms",
            "peak MB",
            "max error",
        ]
    ]
    notes = []
    for line in lines:
        gain = (
            ""
            if line["speedup"] is None
            else "baseline"
            if line["baseline"] == line["backend"]
            else (f"{line['speedup']:.2f} ({line['speedup_low']:.2f}-{line['speedup_high']:.2f})")
        )
        cells.append(
            [
                *(str(line[key]) for key in ("model", "threads", "backend", "status")),
                number(line["median_ms"]),
                number(line["spread"], ".0%"),
                gain,
                number(line["compile_s"], ".1f"),
                *(number(line[key]) for key in ("first_call_ms", "peak_mb")),
                number(line["max_abs_error"], ".1e"),
            ]
        )
        if line["note"]:
            log = f" The log is {folder / line['log']}." * (line["status"] not in FINE)
            end = "" if line["note"].endswith((".", "?")) else "."
            notes.append(f"{line['model']}, {line['backend']}: {line['note']}{end}{log}")
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join(table + notes)
