"""The last stage: one table from all shards, and shards from such a table."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from hotloop.dataset.table import (
    DATASET,
    MACHINE,
    MEASUREMENTS,
    Row,
    read_column,
    read_rows,
    read_rows_of,
    write_rows,
)
from hotloop.support.files import read_text


def merge_shards(shards: Sequence[Path], output: Path, mlir: Sequence[Path] = ()) -> None:
    """Keeps the order of the rows. A program that was given twice counts once for each machine.

    `mlir` are the folders of the generated shards. With their text, the table needs no other file.
    """
    texts = {(folder.name, file.stem): file for folder in mlir for file in folder.glob("*.mlir")}
    seen: set[bytes] = set()

    def rows() -> Iterator[Row]:
        for shard in shards:
            for row in read_rows(shard, MEASUREMENTS):
                if row["baseline"] and (file := texts.get((shard.stem, row["program"]))):
                    row["mlir"] = read_text(file)
                identity = repr([row[name] for name in ("program_id", "schedule", *MACHINE)])
                if (key := hashlib.sha256(identity.encode()).digest()) not in seen:
                    seen.add(key)
                    yield row

    write_rows(rows(), DATASET, output)


def stored_programs(dataset: Path) -> list[str]:
    """The ids of the programs in a merged table."""
    return list(dict.fromkeys(read_column(dataset, DATASET, "program_id")))


def unpack_shard(dataset: Path, programs: Sequence[str], output: Path) -> None:
    """Some programs of a merged table, as the measure stage would have left them."""
    write_rows(read_rows_of(dataset, DATASET, programs), DATASET, output)
