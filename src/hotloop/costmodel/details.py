"""The features of single statements and accesses, which only the recursive network reads."""

import math
from collections import Counter
from functools import lru_cache

from hotloop.costmodel.iteration import PATTERNS, pattern
from hotloop.costmodel.memory import Access, itemsize
from hotloop.costmodel.position import Position
from hotloop.costmodel.statements import OPERATIONS, Statement
from hotloop.tree.nodes import Assign, Call

_GROUPS = {"assignment": None, "written": None, "call": "calls", "atomic": "threads", "runs": "loop"}
_GROUPS |= dict.fromkeys(("array_bytes", "new_lines"), "caches") | {f"trips_{n}": "loop" for n in range(3)}


def group_of(table: str, name: str) -> str | None:
    """The group of the loops' features that it is left out with. One in each table always stays."""
    return _GROUPS.get(name, "work" if table == "statements" else "accesses")


@lru_cache(4096)
def size(value: float) -> float:
    """Brings counts from one to billions into the range that a network's layers expect."""
    return math.log2(1 + min(abs(value), 2.0**40)) / 10


def statement_features(statement: Statement) -> dict[str, float]:
    counts, trips = Counter(kind for kind, _ in statement.operations), [1.0, 1.0, 1.0]
    trips += [level.trips for level in statement.at.levels]
    return {
        "assignment": isinstance(statement.node, Assign),
        "call": isinstance(statement.node, Call),
        **{kind: 4 * size(counts[kind]) for kind in OPERATIONS},
        "atomic": statement.atomic,
        "guarded": statement.guarded,
        "itemsize": itemsize(statement.dtype) / 8,
        "integer": "int" in statement.dtype,
        "runs": size(statement.at.runs),
        **{f"trips_{n}": size(trips[-1 - n]) for n in range(3)},
    }


def access_features(access: Access, at: Position) -> dict[str, float]:
    return {
        "written": access.written,
        "itemsize": access.itemsize / 8,
        "array_bytes": size(access.array_bytes),
        **{f"{how}_{-level - 1}": pattern(access, level) == how for level in (-1, -2) for how in PATTERNS},
        "stride": size(access.inner_stride),
        "new_lines": size(access.new_lines[max(len(at.levels) - 1, 0)]),
    }
