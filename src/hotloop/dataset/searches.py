"""What one search measured, kept so that a model can learn from it."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from hotloop.support.formats import Format
from hotloop.tree.nodes import Tree
from hotloop.tree.stored import from_document, to_document

NAME = "measurements.json"
SEARCH = Format("the measurements of a search", "Tune the program again.")


@dataclass(frozen=True)
class Search:
    tree: Tree
    """Where the actions start."""
    sizes: Mapping[str, int]
    machine: Mapping[str, Any]
    """With its calibration."""
    seconds: Mapping[str, float]
    """By the text of the actions. The times are from turns with one another, on the whole program."""

    def to_json(self) -> str:
        plain = {"machine": self.machine, "sizes": {name: int(size) for name, size in self.sizes.items()}}
        return (
            json.dumps(SEARCH.stamp(plain | {"seconds": self.seconds, "start": to_document(self.tree)}))
            + "\n"
        )


class _Machine(TypedDict):
    cpu: str
    threads: int


class _Stored(TypedDict):
    machine: _Machine
    sizes: dict[str, int]
    seconds: dict[str, float]
    start: dict[str, Any]


def read_search(path: Path) -> Search:
    stored = SEARCH.read_whole(path, _Stored)
    if not all(0 < time < math.inf for time in stored["seconds"].values()):
        raise SEARCH.damaged(path, "a time is not positive and finite")
    return Search(from_document(stored["start"], path), stored["sizes"], stored["machine"], stored["seconds"])
