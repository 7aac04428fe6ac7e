"""The last stage: one table from all shards."""

from collections.abc import Sequence
from pathlib import Path

from hotloop.dataset.table import MACHINE, MEASUREMENTS, Row, read_rows, write_rows


def merge_shards(shards: Sequence[Path], output: Path) -> None:
    """Keeps the order of the rows. A program that was given twice counts once for each machine."""
    rows: dict[tuple[object, ...], Row] = {}
    for shard in shards:
        for row in read_rows(shard, MEASUREMENTS):
            rows.setdefault(tuple(row[name] for name in ("program_id", "schedule", *MACHINE)), row)
    write_rows(rows.values(), MEASUREMENTS, output)
