"""Measured schedules with their features, and the Parquet file that holds them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd

from hotloop.costmodel.estimate import CAUSES
from hotloop.costmodel.features import Features, feature_names
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.spool import Spool
from hotloop.support.errors import HotloopError
from hotloop.support.files import atomic

_TABLES = [item.name for item in fields(Features)]
_COLUMNS = ["names", "program", "hardware", "schedule", "time", *_TABLES]


@dataclass(frozen=True)
class Example:
    """One program's verified schedules. The first is the untransformed program."""

    program: str
    hardware: Hardware
    schedules: list[str]
    features: list[Features]
    seconds: list[float]


def _columns() -> dict[str, list[str]]:
    return feature_names() | {"seconds": list(CAUSES)}


def _packed(features: Features) -> list[bytes]:
    return [getattr(features, table).tobytes() for table in _TABLES]


def write_examples(examples: Iterable[Example], path: Path) -> None:
    """Of two CPU types that look alike to the model, the first counts: their times must not be compared."""
    names = json.dumps(_columns())
    distinct: dict[tuple[str, Hardware], Example] = {}
    for example in examples:
        distinct.setdefault((example.program, example.hardware), example)
    rows = [
        (names, each.program, json.dumps(asdict(each.hardware)), schedule, seconds, *_packed(features))
        for each in distinct.values()
        for schedule, seconds, features in zip(each.schedules, each.seconds, each.features, strict=True)
    ]
    with atomic(path) as scratch:
        pd.DataFrame(rows, columns=_COLUMNS).to_parquet(scratch, compression="zstd", index=False)


def read_examples(paths: Sequence[Path], scratch: Path | None = None) -> Spool[Example]:
    """In the order of their names, however they were sharded. A program in two files counts once.

    One file is in memory at a time. The examples then wait in the folder `scratch`.
    """
    examples: Spool[Example] = Spool(scratch)
    places: dict[tuple[str, str], int] = {}
    for path in paths:
        for key, example in _examples_in(path):
            if key not in places:
                places[key] = len(examples)
                examples.append(example)
    return examples.select(places[key] for key in sorted(places))


def _examples_in(path: Path) -> Iterator[tuple[tuple[str, str], Example]]:
    columns, remedy = _columns(), "Delete it and run the workflow again."

    def array(table: str, data: bytes) -> np.ndarray:
        return (
            np.frombuffer(data, "f4").reshape(-1, len(columns[table]))
            if table in columns
            else np.frombuffer(data, "i4")
        )

    try:
        table = pd.read_parquet(path, columns=_COLUMNS)
    except (OSError, ValueError):
        raise HotloopError(f"{path}: not a file of features. {remedy}") from None
    if (table["names"] != json.dumps(columns)).any():
        raise HotloopError(f"{path}: written by another hotloop release. {remedy}")
    for (program, hardware), rows in table.groupby(["program", "hardware"]):
        features = [Features(*map(array, _TABLES, row)) for row in rows[_TABLES].itertuples(index=False)]
        machine = Hardware(**json.loads(hardware))
        yield (
            (program, hardware),
            Example(program, machine, list(rows["schedule"]), features, list(rows["time"])),
        )
