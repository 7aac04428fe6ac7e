"""What a backend is: it compiles, loads, runs and describes one model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from hotloop.bench.frontends.base import MLIR
from hotloop.support.errors import HotloopError

if TYPE_CHECKING:
    from numpy import ndarray

DEFAULT = "default"
TUNING_SPEC = "tuning_spec.mlir"
PINNED_OPENMP = {"OMP_PROC_BIND": "close"}
"""IREE pins its threads. Unpinned, two of OpenMP's can wake on one CPU and lose a time slice."""


class NoDeviceError(HotloopError):
    """Raised by `load`: the module is compiled, and this machine cannot run it."""


@dataclass(frozen=True)
class Job:
    folder: Path
    """The row's folder, which holds the model, its inputs and its expected outputs."""
    threads: int
    cpus: tuple[int, ...] = ()
    frontend: str = ""
    variant: str = DEFAULT
    target: str | None = None
    """What follows the colon in a backend's name, as in `iree-cuda:sm_80`."""
    flags: tuple[str, ...] = ()
    """The user's further flags for IREE's compiler."""
    budget: float = 60.0
    """Seconds, for a backend that searches."""
    keep_steps: bool = False

    @property
    def mlir(self) -> Path:
        return self.folder / MLIR

    @property
    def build(self) -> Path:
        """Where `compile` writes, and `load` reads."""
        return self.folder / "compiled" / self.variant

    def files(self, kind: str) -> list[Path]:
        """`kind` is `input` or `expected`."""
        return [self.folder / f"{kind}_{n}.npy" for n in range(len(list(self.folder.glob(f"{kind}_*.npy"))))]

    def arrays(self, kind: str) -> list["ndarray"]:
        import numpy as np

        return [np.load(file) for file in self.files(kind)]


@dataclass(frozen=True)
class Compiled:
    flags: Sequence[str] = ()
    tuning: Mapping[str, Any] = field(default_factory=dict)
    """What was chosen for this model, as JSON data."""
    tuning_s: float = 0.0
    """The part of the call that went into choosing it."""


@dataclass(frozen=True)
class Runtime:
    threads: int | None
    """As the runtime itself reports them. None on a device, which has no such count."""
    driver: str
    inter_op_threads: int | None = None
    flags: Sequence[str] = ()
    device: str = "cpu"


class Backend(ABC):
    """Register a subclass in the entry point group `hotloop.backends`.

    One process calls `compile`, and another one the rest. Import the compiler and runtime inside the methods.
    """

    frontends: ClassVar[tuple[str, ...] | None] = None
    """The frontends whose own model it runs, or None if it takes the MLIR."""
    variants: ClassVar[Sequence[str]] = (DEFAULT,)
    """Settings to try, the defaults first. `job.variant` is one of them."""
    takes_target: ClassVar[bool] = False
    is_baseline: ClassVar[bool] = True
    """With `frontends`: a failed probe is only noted, since the others would look too good alone."""
    searches: ClassVar[bool] = False
    """Whether `compile` may take `job.budget` longer."""
    environment: ClassVar[Mapping[str, str]] = {}
    """For the process that runs it."""

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def compile(self) -> Compiled: ...

    @abstractmethod
    def load(self) -> None: ...

    def planned(self) -> Compiled:
        """As much of `compile`'s result as is known before it. A failed row records this."""
        return Compiled()

    def place(self, arrays: list["ndarray"]) -> Any:
        """The inputs as `run` takes them. This is not timed."""
        return arrays

    @abstractmethod
    def run(self, inputs: Any) -> Sequence[Any]:
        """Returns once the work is done, with results that `numpy.asarray` takes."""

    @abstractmethod
    def describe(self) -> Runtime:
        """Called after `run`."""

    def profile(self, inputs: Any) -> None:
        """Writes files called `profile*` into the row's folder."""
        raise HotloopError("this backend has no profiler")

    def script(self, tolerances: Sequence[tuple[float, float]]) -> str | None:
        """Shell commands that compile, run and check the row without hotloop, if there are any.

        They run in the row's folder, and may write to `$scratch`. `tolerances` has each output's absolute
        and relative one.
        """
        return None


def pool_threads(asked: int, *interfaces: str) -> int:
    """Of the loaded `blas` or `openmp` libraries' thread counts, the one furthest from what was asked."""
    from threadpoolctl import threadpool_info

    counts = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] in interfaces]
    return max(counts, key=lambda count: abs(count - asked), default=1)
