"""Measured schedules with their features, and the Parquet file that holds them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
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
_PLAIN = ["program", "cpu", "schedules", "second_speedups"]
_COLUMNS = ["names", *_PLAIN, "times", "hardware", "shares", *_TABLES]


@dataclass(frozen=True)
class Example:
    """One program's verified schedules. The first is the untransformed program."""

    program: str
    hardware: Hardware
    schedules: list[str]
    features: list[Features]
    seconds: list[float]
    cpu: str = ""
    nests: list[np.ndarray] = field(default_factory=list)
    """If known, the share of each top-level statement in each schedule's time."""
    second_speedups: list[float] = field(default_factory=list)
    """From a second measurement, if there was one."""

    @property
    def machine(self) -> str:
        threads, width = self.hardware.threads, self.hardware.speeds.vector_bytes
        return f"{self.cpu or 'a CPU'}, {threads} thread{'s' * (threads > 1)}, {8 * width}-bit vectors"


def _columns() -> dict[str, list[str]]:
    return feature_names() | {"seconds": list(CAUSES)}


def write_examples(examples: Iterable[Example], path: Path) -> None:
    """A row for each. Of a program's examples on machines of one description, the first counts."""
    names = json.dumps(_columns())
    distinct: dict[tuple[str, str], Example] = {}
    for example in examples:
        distinct.setdefault((example.program, example.machine), example)
    rows = [
        (
            names,
            *(getattr(each, name) for name in _PLAIN),
            each.seconds,
            json.dumps(asdict(each.hardware)),
            [shares.astype("f4").tobytes() for shares in each.nests],
            *([getattr(features, table).tobytes() for features in each.features] for table in _TABLES),
        )
        for each in distinct.values()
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
        for example in _examples_in(path):
            if (key := (example.program, example.machine)) not in places:
                places[key] = len(examples)
                examples.append(example)
    return examples.select(places[key] for key in sorted(places))


def _examples_in(path: Path) -> Iterator[Example]:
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
    for row in table.to_dict("records"):
        machine = json.loads(row["hardware"])
        yield Example(
            row["program"],
            Hardware.of(machine | machine["speeds"]),
            list(row["schedules"]),
            [
                Features(*map(array, _TABLES, own))
                for own in zip(*(row[name] for name in _TABLES), strict=True)
            ],
            list(row["times"]),
            row["cpu"],
            [np.frombuffer(shares, "f4") for shares in row["shares"]],
            np.array(row["second_speedups"], float).tolist(),  # Parquet gives None for NaN.
        )
