"""The backend `hotloop`: a PyTorch model under hotloop's own `torch.compile` backend."""

import os
import shutil

from hotloop.bench.backends.base import DEFAULT, Compiled
from hotloop.bench.backends.pytorch import Eager


class Hotloop(Eager):
    """The row has a cache of its own, so that compiling is never skipped."""

    frontends = ("pytorch",)
    variants = (DEFAULT, "freezing")
    is_baseline = False
    searches = True

    def compile(self) -> Compiled:
        shutil.rmtree(self.job.build / "cache", ignore_errors=True)
        self.load()
        self.run(self.place(self.job.arrays("input")))
        return Compiled([f"{key}={value}" for key, value in self._options.items()], self._options)

    def load(self) -> None:
        os.environ.update(XDG_CACHE_HOME=str(self.job.build / "cache"))
        import torch

        super().load()
        self.model = torch.compile(self.model, backend="hotloop", dynamic=False, options=self._options)

    @property
    def _options(self) -> dict:
        return {"budget": self.job.budget, "freeze": self.job.variant == "freezing"}
