"""The backend `jit`: a NumPy function under `hotloop.jit`, which needs no MLIR."""

import os
import shutil
from typing import Any

from hotloop.bench.backends.base import Compiled, Runtime, pool_threads
from hotloop.bench.backends.pytorch import Eager
from hotloop.support.errors import HotloopError


class Jit(Eager):
    """It is the first call's kernel. The row has a cache of its own, so that compiling is never skipped."""

    frontends = ("numpy",)
    is_baseline = False

    def compile(self) -> Compiled:
        shutil.rmtree(self.job.build / "cache", ignore_errors=True)
        self.load()
        self.run(self.place(self.job.arrays("input")))
        return Compiled(tuning={"python": self.model.reasons})

    def load(self) -> None:
        from hotloop.dispatch.dispatcher import Dispatcher
        from hotloop.importers.python.syntax import definition
        from hotloop.importers.python.values import Unsupported
        from hotloop.runtime.launch import is_users

        os.environ.update(XDG_CACHE_HOME=str(self.job.build / "cache"), OMP_NUM_THREADS=str(self.job.threads))
        os.environ.pop("HOTLOOP_DISABLE_JIT", None)
        super().load()
        function: Any = getattr(self.model, "py_func", self.model)
        if not is_users(function):
            raise HotloopError("the model is no plain Python function")
        try:
            definition(function)
        except Unsupported as error:
            raise HotloopError(str(error)) from None
        self.model = Dispatcher(function)

    def describe(self) -> Runtime:
        return Runtime(pool_threads(self.job.threads, "blas", "openmp"), "hotloop.jit on OpenMP")
