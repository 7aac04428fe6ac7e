"""The allocator's state over time, which an ET keeps as lists in its metadata."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hotloop.trace.et.graph import Trace

HOST = -1


class Sample(NamedTuple):
    micros: int
    device: int
    allocated: int
    reserved: int
    """Both in bytes."""


def stored(samples: Sequence[Sample]) -> dict[str, list[int]]:
    columns = zip(Sample._fields, zip(*samples, strict=True), strict=False)
    return {f"memory_{name}": list(values) for name, values in columns}


def samples(trace: Trace) -> list[Sample]:
    columns: list[Any] = [trace.metadata.get(f"memory_{name}") for name in Sample._fields]
    if not all(isinstance(each, list) and all(type(value) is int for value in each) for each in columns):
        return []
    return list(map(Sample, *columns))
