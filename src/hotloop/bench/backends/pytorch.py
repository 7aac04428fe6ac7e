"""The baselines `eager` and `inductor`."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from hotloop.bench.backends.base import DEFAULT, PINNED_OPENMP, Backend, Compiled, Runtime, pool_threads
from hotloop.bench.frontends.base import call, leaves, with_arrays

if TYPE_CHECKING:
    from numpy import ndarray


@dataclass
class _Narrow:
    """A result in bfloat16. It is widened when it is checked, and not while it is timed."""

    tensor: Any

    def __array__(self, *_: Any, **__: Any) -> "ndarray":
        return self.tensor.float().numpy()


class Eager(Backend):
    """The model as its author calls it: a PyTorch model without gradients, or a NumPy function."""

    frontends: ClassVar[tuple[str, ...] | None] = ("pytorch", "numpy")
    environment = PINNED_OPENMP

    def compile(self) -> Compiled:
        return Compiled()

    def load(self) -> None:
        from hotloop.bench.frontends.pickled import load_model, load_updated

        if self.job.frontend == "pytorch":
            import torch

            torch.set_num_threads(self.job.threads)
            torch.set_num_interop_threads(1)
            torch.set_grad_enabled(False)
        self.model, self.example = load_model(self.job.folder)
        self.updated = load_updated(self.job.folder)

    def place(self, arrays: list["ndarray"]) -> Any:
        import numpy as np

        kind: Any = np.ndarray
        copy: Any = np.copy
        self.narrow: Any = None
        self.results: Any = (np.ndarray, np.generic, int, float)
        if self.job.frontend == "pytorch":
            import torch

            kind, copy, self.results = torch.Tensor, torch.from_numpy, torch.Tensor
            self.narrow = torch.bfloat16
        # The example's memory format, such as channels last, is part of the model's speed.
        placed = [leaf for leaf in leaves(self.example) if isinstance(leaf, kind)]
        placed = [each.detach().clone() if kind is not np.ndarray else np.copy(each) for each in placed]
        for target, array in zip(placed, arrays, strict=True):
            target[...] = copy(array)
        return with_arrays(self.example, kind, placed), [placed[n] for n in self.updated]

    def run(self, inputs: Any) -> Sequence[Any]:
        found = (
            leaf
            for leaf in leaves([call(self.model, inputs[0]), inputs[1]])
            if isinstance(leaf, self.results)
        )
        return [_Narrow(each) if getattr(each, "dtype", "") is self.narrow else each for each in found]

    def describe(self) -> Runtime:
        if self.job.frontend == "numpy":
            return Runtime(
                pool_threads(self.job.threads, "blas"), "NumPy, whose threads are those of its BLAS"
            )
        import torch

        return Runtime(torch.get_num_threads(), "PyTorch on OpenMP", torch.get_num_interop_threads())

    def profile(self, inputs: Any) -> None:
        if self.job.frontend == "numpy":
            return super().profile(inputs)
        from torch import profiler

        with profiler.profile(activities=[profiler.ProfilerActivity.CPU], record_shapes=True) as recorded:
            self.run(inputs)
        recorded.export_chrome_trace(str(self.job.folder / "profile.json"))
        table = recorded.key_averages().table(sort_by="self_cpu_time_total", row_limit=40)
        (self.job.folder / "profile.txt").write_text(table, encoding="utf-8")


class Inductor(Eager):
    """`torch.compile`. With freezing it treats the weights as constants, as IREE does."""

    frontends = ("pytorch",)
    variants = (DEFAULT, "freezing")

    def compile(self) -> Compiled:
        shutil.rmtree(self.job.build / "cache", ignore_errors=True)
        self._load(compilers=self.job.threads)
        self.run(self.place(self.job.arrays("input")))
        settings = {"freezing": self.job.variant == "freezing", "dynamic": False}
        return Compiled([f"{key}={value}" for key, value in settings.items()], settings)

    def load(self) -> None:
        self._load(compilers=1)

    def _load(self, compilers: int) -> None:
        os.environ.update(
            TORCHINDUCTOR_CACHE_DIR=str(self.job.build / "cache"),
            TORCHINDUCTOR_COMPILE_THREADS=str(compilers),
            TORCHINDUCTOR_FREEZING=str(int(self.job.variant == "freezing")),
        )
        import torch

        super().load()
        self.model = torch.compile(self.model, dynamic=False)
