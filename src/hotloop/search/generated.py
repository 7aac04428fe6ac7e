"""Keeps what DaCe generates for a program, so that its slow passes run once."""

import json
import os
import pickle
import re
import time
from collections.abc import Callable
from typing import NamedTuple

import dace

from hotloop.codegen.toolchain import find_openblas
from hotloop.measure.source import Source
from hotloop.support.cache import Cache, key
from hotloop.support.codehash import code_hash

_SOURCES = Cache("sources")
_RANDOM = re.compile(r'"guid": "[^"]*"')


class Generated(NamedTuple):
    source: Source
    seconds: float
    """What it took when it was made."""


class Generator:
    def __init__(self, sdfg: dace.SDFG) -> None:
        settings = sorted(item for item in os.environ.items() if item[0].startswith("DACE_"))
        self._key = key(
            _RANDOM.sub("", json.dumps(sdfg.to_json(hash=False))),
            dace.__version__,
            dace.Config.get(),
            settings,
            find_openblas(),
            code_hash("hotloop.search.baselines"),
        )

    def recall(self, name: str) -> Generated | None:
        data = _SOURCES.read(key(self._key, name))
        return pickle.loads(data) if data else None

    def make(self, name: str, generate: Callable[[], Source]) -> Generated:
        begin = time.monotonic()
        made = Generated(generate(), time.monotonic() - begin)
        _SOURCES.write(key(self._key, name), pickle.dumps(made))
        return made
