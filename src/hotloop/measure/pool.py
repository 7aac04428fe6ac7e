"""The workers that stay alive between candidates, with a case's arrays ready in them."""

from collections.abc import Hashable
from typing import Self

from hotloop.measure.case import Case
from hotloop.measure.runner import Contender, uses_blas
from hotloop.measure.server import Context, RemoteRunner
from hotloop.programs.program import NumpyReference

_MOST_LOADS = 200
"""No library is ever unloaded, and each makes the next one slower to load."""


class Pool:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._runners: dict[Hashable, RemoteRunner] = {}

    def runner(self, case: Case, contender: Contender) -> RemoteRunner:
        """NumPy changes how its process allocates, and a BLAS has spinning threads, so they stay apart."""
        key = case, isinstance(contender, NumpyReference), uses_blas(contender) and not case.is_large
        runner = self._runners.get(key)
        if runner is None or not runner.is_open or runner.loads >= _MOST_LOADS:
            if runner:
                runner.close()
            runner = self._runners[key] = RemoteRunner(self.context, case.job)
        return runner

    def temporaries(self) -> int:
        return sum(runner.temporaries() for runner in self._runners.values() if runner.is_open)

    def close(self) -> None:
        """It can still be used, and then starts new workers."""
        while self._runners:
            self._runners.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
