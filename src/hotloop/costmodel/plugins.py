"""Features and networks from a user's own files.

A model file only names them, and never says which file to run. That is why they have to be loaded first.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hotloop.support.errors import HotloopError

if TYPE_CHECKING:
    from hotloop.costmodel.hardware import Hardware
    from hotloop.costmodel.statements import Region

GROUPS = ("loop", "threads", "work", "accesses", "chains", "caches", "calls", "estimate")
ARCHITECTURES = ("additive", "tiramisu")
FEATURES: dict[str, Callable[["Region", "Hardware"], Mapping[str, float]]] = {}
"""By the name of the group, a function that gives a loop's features."""
NETWORKS: dict[str, Any] = {}
_files: dict[str, Path] = {}


def load_plugins(files: Iterable[Path | str]) -> None:
    """Runs each file, and registers its dictionaries `FEATURES` and `NETWORKS`."""
    from hotloop.programs.pyfile import import_file

    for path in (Path(file).expanduser() for file in files):
        module = import_file(path)
        features, networks = (getattr(module, name, {}) for name in ("FEATURES", "NETWORKS"))
        tables = isinstance(features, dict) and isinstance(networks, dict)
        if not (tables and (found := features | networks) and all(map(callable, found.values()))):
            raise HotloopError(
                f"{path}: a plug-in defines FEATURES, a dictionary of functions, or NETWORKS, one of "
                "classes. docs/model.md has an example."
            )
        for name in found:
            if name in (*GROUPS, *ARCHITECTURES) or _files.setdefault(name, path.resolve()) != path.resolve():
                raise HotloopError(f"{path}: the name `{name}` is taken. Choose another.")
        FEATURES.update(features)
        NETWORKS.update(networks)


def own_features(group: str, region: "Region", hardware: "Hardware") -> dict[str, float]:
    from hotloop.programs.pyfile import describe

    try:
        found = {f"{group}.{name}": float(value) for name, value in FEATURES[group](region, hardware).items()}
    except Exception as error:  # The user's code can raise anything.
        raise HotloopError(f"{_files[group]}: the features `{group}` raised {describe(error)}.") from None
    for name, value in found.items():
        if not math.isfinite(value):
            raise HotloopError(f"{_files[group]}: the feature `{name}` is {value}. Return a finite number.")
    return found
