"""An empty cache for each of the searches that are compared, so that none finds what another has built."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hotloop.codegen.header import HEADERS
from hotloop.measure.calibration import CALIBRATIONS
from hotloop.support.cache import Cache, cache_home

_PER_MACHINE = (HEADERS, CALIBRATIONS)


@contextmanager
def cold_cache() -> Iterator[None]:
    """Keeps only what is made once for a machine. Use it in a child process: it is not undone."""
    shared = {cache.kind: cache.folder for cache in _PER_MACHINE}
    with tempfile.TemporaryDirectory(dir=Cache("cold").folder) as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        cache_home().mkdir()
        for kind, folder in shared.items():
            Path(cache_home(), kind).symlink_to(folder)
        yield
