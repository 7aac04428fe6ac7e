"""Measured schedules with their feature trees, and the Parquet file that holds them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from hotloop.errors import HotloopError
from hotloop.files import atomic
from hotloop.model.features import VERSION, Block

_COLUMNS = ["version", "program", "schedule", "seconds", "features"]


@dataclass(frozen=True)
class Example:
    """One program's verified schedules. The first is the untransformed program."""

    program: str
    schedules: list[str]
    trees: list[Block]
    seconds: list[float]


def write_examples(examples: Iterable[Example], path: Path) -> None:
    rows = [
        (VERSION, example.program, schedule, seconds, json.dumps(tree, separators=(",", ":")))
        for example in examples
        for schedule, seconds, tree in zip(example.schedules, example.seconds, example.trees, strict=True)
    ]
    with atomic(path) as scratch:
        pd.DataFrame(rows, columns=_COLUMNS).to_parquet(scratch, compression="zstd", index=False)


def read_examples(paths: Sequence[Path]) -> list[Example]:
    """In the order of their names, however they were sharded. A program in two files counts once."""
    examples: dict[str, Example] = {}
    for path in paths:
        try:
            table = pd.read_parquet(path, columns=_COLUMNS)
        except (OSError, ValueError):
            raise HotloopError(
                f"{path}: not a file of features. Delete it and run the workflow again."
            ) from None
        if (table["version"] != VERSION).any():
            raise HotloopError(
                f"{path}: written by another hotloop release. Delete it and run the workflow again."
            )
        for program, rows in table.groupby("program"):
            trees = [json.loads(text) for text in rows["features"]]
            examples.setdefault(
                program, Example(program, list(rows["schedule"]), trees, list(rows["seconds"]))
            )
    return [examples[program] for program in sorted(examples)]
