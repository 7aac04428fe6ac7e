"""The frontends and backends that installed packages register, hotloop's own among them."""

import difflib
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from hotloop.support.errors import HotloopError

BUILT_IN = ("hotloop.bench.frontends", "hotloop.bench.backends")
"""Naming the packages here also makes them count in the code hash of whatever loads a plugin."""


def registered(kind: str) -> dict[str, EntryPoint]:
    """`kind` is `frontend` or `backend`."""
    found = {point.name: point for point in entry_points(group=f"hotloop.{kind}s")}
    if not found:
        raise HotloopError(f"No {kind} is registered. Install hotloop again, as with `make setup`.")
    return found


def load_plugin(kind: str, name: str) -> Any:
    known = registered(kind)
    if name not in known:
        close = difflib.get_close_matches(name, list(known), n=1)
        remedy = f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(sorted(known))}."
        raise HotloopError(f"There is no {kind} `{name}`. {remedy}")
    try:
        return known[name].load()
    except Exception as error:
        raise HotloopError(
            f"The {kind} `{name}` cannot be loaded from {known[name].value} ({error!r}). "
            "Install what it needs, or remove its package."
        ) from None
