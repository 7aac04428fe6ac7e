"""Remembers what was found out about nodes, since the trees of one search have most of theirs in common."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from hotloop.tree.nodes import Call, Node

T = TypeVar("T")
N = TypeVar("N", bound=Node)
_LIMIT = 50_000
_next_number = itertools.count().__next__


def per_node(compute: Callable[[N], T]) -> Callable[[N], T]:
    """By identity, since hashing a node walks all of it. Holding the node keeps its id from being reused."""
    known: dict[int, tuple[N, T]] = {}

    @functools.wraps(compute)
    def remembered(node: N) -> T:
        if (found := known.get(id(node))) is None:
            if len(known) > _LIMIT:
                known.clear()
            found = known[id(node)] = node, compute(node)
        return found[1]

    return remembered


@per_node
def content(node: Node) -> int:
    """A number that only equal nodes share, and that equal ones mostly do. It makes a quick key."""
    if isinstance(node, Call):  # Its routine may hold DaCe's objects.
        return _next_number()
    parts = ((each.name, getattr(node, each.name)) for each in fields(node) if each.compare)
    return _number(
        type(node).__name__,
        *(tuple(map(content, part)) if name in ("body", "orelse") else part for name, part in parts),
    )


@functools.lru_cache(maxsize=_LIMIT)
def _number(*parts: Any) -> int:
    return _next_number()


class Answers(dict[Any, T]):
    """A table that starts anew when it is full."""

    def __init__(self, limit: int = _LIMIT) -> None:
        self.limit = limit

    def of(self, key: Any, compute: Callable[[], T]) -> T:
        if (found := self.get(key)) is None:
            if len(self) > self.limit:
                self.clear()
            found = self[key] = compute()
        return found
