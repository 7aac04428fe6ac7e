"""Process groups, as PyTorch lists them and as simulators want them."""

import zlib
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from hotloop.trace.et.graph import MAX_RANKS, WORLD

INIT = "## process_group:init ##"
"""The node whose input lists the groups."""
Rank = Annotated[int, msgspec.Meta(ge=0, lt=MAX_RANKS)]
Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_RANKS)]


class Group(msgspec.Struct):
    pg_name: str | int = WORLD
    ranks: list[Rank] = []
    """Empty for all of them."""
    group_size: Count = 0


def listed(values: list[Any]) -> list[Group]:
    """From the input values of the INIT node. PyTorch cuts a long list off, which then counts as none."""
    try:
        return msgspec.json.decode(values[0], type=list[Group])
    except (IndexError, TypeError, msgspec.DecodeError):
        return []


def numbered(name: str | int) -> str:
    """ASTRA-sim takes only numbers as names. A hash is the same on every rank."""
    name = str(name) or WORLD
    return (
        name
        if name.isascii() and name.isdigit() and len(name) < 10
        else str(zlib.crc32(name.encode()) // 4 + 10**9)
    )


def size_of_world(groups: Iterable[Group]) -> int:
    return max((max(each.ranks) + 1 if each.ranks else each.group_size for each in groups), default=0)


def by_name(groups: Iterable[Group]) -> dict[str, list[int]]:
    return {
        str(each.pg_name): each.ranks or list(range(each.group_size))
        for each in groups
        if str(each.pg_name) != WORLD
    }
