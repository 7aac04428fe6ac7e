"""An empty cache for each of the searches that are compared, so that none finds what another has built."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hotloop.codegen.header import HEADERS
from hotloop.measure.calibration import CALIBRATIONS
from hotloop.support.cache import Cache, cache_home, evict

_PER_MACHINE = (HEADERS, CALIBRATIONS)
_LONGEST_SEARCH_S = 7 * 24 * 3600


@contextmanager
def cold_cache() -> Iterator[None]:
    """Keeps only what is made once for a machine."""
    shared = {cache.kind: cache.folder for cache in _PER_MACHINE}
    evict(searches := Cache("cold").folder, 0, _LONGEST_SEARCH_S)  # What killed searches have left.
    with tempfile.TemporaryDirectory(dir=searches) as scratch:
        usual = str(cache_home().parent)
        os.environ["XDG_CACHE_HOME"] = scratch
        try:
            cache_home().mkdir()
            for kind, folder in shared.items():
                Path(cache_home(), kind).symlink_to(folder)
            yield
        finally:
            os.environ["XDG_CACHE_HOME"] = usual
