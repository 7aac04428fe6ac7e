"""A list that lives in a file, so that a dataset need not fit in memory."""

import copy
import os
import pickle
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Spool(Sequence[T]):
    """Its file has no name, so nothing stays behind a killed process and nobody else can write to it."""

    def __init__(self, folder: Path | None = None, items: Iterable[T] = ()) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (the selections share it)
        self._spans: list[tuple[int, int]] = []
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        start = self._file.tell()
        self._spans.append((self._file.write(pickle.dumps(item, pickle.HIGHEST_PROTOCOL)), start))
        self._file.flush()

    def select(self, indices: Iterable[int]) -> Self:
        """These items, in this order, without a copy of them."""
        chosen = copy.copy(self)
        chosen._spans = [self._spans[index] for index in indices]
        return chosen

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.select(range(len(self))[index])
        return pickle.loads(os.pread(self._file.fileno(), *self._spans[index]))
