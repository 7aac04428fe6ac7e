"""What changed between two benchmark runs."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hotloop.bench.record import NAME, NOT_RUN, Record
from hotloop.bench.table import TABLE, Line, read_table
from hotloop.support.errors import HotloopError

THRESHOLD = 0.05
_SETTINGS = ("source", "settings", "compiler_flags", "tuning", "runtime", "versions", "machine")
_OUTCOMES = ("source.export_s", "source.name", "source.tolerances", "tuning.tried", "tuning.over_defaults")
_RANK = {"ok": 2, NOT_RUN: 1}


@dataclass(frozen=True)
class Change:
    row: str
    what: str
    regression: bool = False
    settings: tuple[str, ...] = ()

    def __str__(self) -> str:
        head = f"{'REGRESSION ' * self.regression}{self.row}: {self.what}"
        return "\n".join([head, *(f"    {setting}" for setting in self.settings)])


def compare_runs(old: Path, new: Path, threshold: float = THRESHOLD) -> tuple[list[Change], int]:
    """The changes, and the number of rows that both have. Each run is a folder or its table."""
    if not 0 <= threshold < math.inf:
        raise HotloopError(f"The threshold is {threshold}. Give a share, such as 0.05.")
    files = [path / TABLE if path.is_dir() else path for path in (old, new)]
    before, after = map(_by_key, files)
    if not (shared := before.keys() & after.keys()):
        raise HotloopError(
            f"{old} and {new} have no row with the same model, backend and thread count. Name runs that do."
        )
    changes = []
    for key in before | after:
        label = f"{key[0]}, {key[1]}, {key[2]} thread{'s' * (key[2] > 1)}"
        if key not in shared:
            changes.append(Change(label, f"only in {old if key in before else new}"))
        elif verdict := _verdict(before[key], after[key], threshold):
            settings = [
                _settings(file, table[key]) for file, table in zip(files, (before, after), strict=True)
            ]
            changes.append(Change(label, *verdict, tuple(_differences(*settings))))
    return changes, len(shared)


def _by_key(path: Path) -> dict[tuple[str, str, int], Line]:
    lines = read_table(path)
    table = {(line["model"], line["backend"], line["threads"]): line for line in lines}
    if len(table) < len(lines):
        raise HotloopError(f"{path}: a model, backend and thread count have two rows. Remove one.")
    return table


def _verdict(old: Line, new: Line, threshold: float) -> tuple[str, bool] | None:
    if old["status"] != new["status"]:
        cause = f" ({new['note']})" if new["note"] else ""
        worse = _RANK.get(new["status"], 0) < _RANK.get(old["status"], 0)
        return f"was {old['status']}, is {new['status']}{cause}", worse
    if old["status"] != "ok":
        return None
    times = f"{old['median_ms']:.4g} ms to {new['median_ms']:.4g} ms"
    if old["threads_used"] != new["threads_used"] and "" not in (old["threads_used"], new["threads_used"]):
        return (
            f"{times}, and no ratio, as it went from {old['threads_used']} to {new['threads_used']} threads",
            False,
        )
    # Two runs are not timed in turns, so a whole run can be off by as much as its calls vary.
    noise = max(threshold, 2 * math.hypot(old["spread"] or 0, new["spread"] or 0))
    ratio = new["median_ms"] / old["median_ms"]
    if max(ratio, 1 / ratio) <= 1 + noise:
        return None
    return (
        f"{times}, {max(ratio, 1 / ratio):.2f}x {'slower' if ratio > 1 else 'faster'} (noise {noise:.0%})",
        ratio > 1,
    )


def _settings(table: Path, line: Line) -> dict[str, Any] | None:
    row = (table.parent / line["log"]).parent
    if not (line["log"] and (row / NAME).is_file()):
        return None

    def flat(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if path in _OUTCOMES:
            return
        if isinstance(value, dict):
            for key, part in value.items():
                yield from flat(f"{path}.{key}", part)
        else:
            yield path, value

    record = asdict(Record.read(row))
    return dict(pair for section in _SETTINGS for pair in flat(section, record[section]))


def _differences(old: dict[str, Any] | None, new: dict[str, Any] | None) -> list[str]:
    if old is None or new is None:
        return ["the settings are unknown, as a record is missing"]
    found = []
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if before == after or (key.startswith("runtime.") and None in (before, after)):
            continue
        if key.endswith("flags") and isinstance(before, list) and isinstance(after, list):
            sides = {
                "without": [f for f in before if f not in after],
                "with": [f for f in after if f not in before],
            }
            text = "; ".join(f"now {word} {' '.join(flags)}" for word, flags in sides.items() if flags)
            found.append(f"{key}: {text or 'in another order'}")
        else:
            found.append(f"{key}: {str(before)[:120]} -> {str(after)[:120]}")
    return found or ["no setting differs"]
