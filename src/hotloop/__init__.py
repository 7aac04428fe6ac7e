"""hotloop makes array programs faster on your own CPU, verifies them and shows its evidence."""

from hotloop.api import accelerate_model, benchmark, capture, compile, load, training_step, tune
from hotloop.backends.base import Backend, Compiled, Job, NoDeviceError, Runtime
from hotloop.errors import HotloopError
from hotloop.frontends.base import Frontend
from hotloop.search.result import TuneResult

__all__ = [
    "Backend",
    "Compiled",
    "Frontend",
    "HotloopError",
    "Job",
    "NoDeviceError",
    "Runtime",
    "TuneResult",
    "accelerate_model",
    "benchmark",
    "capture",
    "compile",
    "load",
    "training_step",
    "tune",
]
