"""hotloop makes array programs faster on your own CPU, verifies them and shows its evidence."""

from hotloop.api import accelerate_model, analyze, benchmark, capture, compile, jit, load, training_step, tune
from hotloop.bench.backends.base import Backend, Compiled, Job, NoDeviceError, Runtime
from hotloop.bench.frontends.base import Frontend
from hotloop.search.result import TuneResult
from hotloop.support.errors import HotloopError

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
    "analyze",
    "benchmark",
    "capture",
    "compile",
    "jit",
    "load",
    "training_step",
    "tune",
]
