"""What a frontend or a backend does in its worker. A framework is imported only once that is confined."""

import contextlib
import faulthandler
import gc
import random
import re
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hotloop.bench.backends.base import Job, NoDeviceError
from hotloop.bench.frontends.base import MLIR
from hotloop.bench.placement import confine, cpus_in_use
from hotloop.bench.plugins import load_plugin
from hotloop.bench.record import NOT_RUN
from hotloop.measure.race import Turn, TurnLength, time_turn
from hotloop.programs.pyfile import describe
from hotloop.support.errors import HotloopError

_LONG_CALL_S = 0.5


class Steps:
    def __init__(self, cpus: tuple[int, ...], node: int | None) -> None:
        self._cpus, self._node, self._is_confined, self.peak = cpus, node, False, 0.0

    def __call__(self, step: str, *arguments: Any) -> tuple[tuple[str, str] | None, Any]:
        """The status and the reason if the step fails, and else its result."""
        try:
            if not self._is_confined:
                faulthandler.enable()
                confine(self._cpus, self._node)
                self._is_confined = True
            return None, getattr(self, step)(*arguments)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            return _failure(step, error), None

    def examine(
        self, model: Any, inputs: Path | None, folder: Path, tolerance: float | None
    ) -> dict[str, Any]:
        """Writes the inputs and the expected outputs."""
        import numpy as np

        from hotloop.bench.frontends.choose import choose_frontend, examples, require_repeatable
        from hotloop.bench.frontends.pickled import include_modules_from
        from hotloop.bench.probes import example_tolerances

        _seed(model)
        installed = set(sys.path)
        name, self.frontend = choose_frontend(*model.load(inputs))
        given, expected = examples(self.frontend)
        require_repeatable(self.frontend, given, expected)
        if model.file:
            include_modules_from(
                {str(each) for each in model.file.resolve().parents} & set(sys.path) - installed
            )
        for kind, arrays in (("input", given), ("expected", expected)):
            for number, array in enumerate(arrays):
                np.save(folder / f"{kind}_{number}.npy", array)
        return {
            "frontend": name,
            "baselines": self.frontend.baselines,
            "reference": self.frontend.reference,
            "tolerances": example_tolerances(self.frontend, given, expected, tolerance),
            "inputs": [f"{array.dtype}{list(array.shape)}" for array in given],
        }

    def save(self, folder: Path) -> None:
        self.frontend.save(folder)

    def export(self, folder: Path) -> float:
        from hotloop.importers.mlir.entry import as_main

        begin = time.perf_counter()
        text, _ = as_main(self.frontend.export(), "the exported MLIR", None, sys.maxsize)
        (folder / MLIR).write_text(text, encoding="utf-8")
        return time.perf_counter() - begin

    def make_probes(self, folder: Path, tolerance: float | None) -> None:
        from hotloop.bench.probes import make_probes

        job, mlir = Job(folder, 1), (folder / MLIR).read_text(encoding="utf-8")
        for probe in make_probes(self.frontend, job.arrays("input"), mlir, tolerance):
            probe.save(folder)

    def compile(self, name: str, job: Job) -> dict[str, Any]:
        job.build.mkdir(parents=True, exist_ok=True)
        backend, begin = load_plugin("backend", name)(job), time.perf_counter()
        compiled = backend.compile()
        return asdict(compiled) | {"compile_s": time.perf_counter() - begin - compiled.tuning_s}

    def load(self, name: str, job: Job) -> dict[str, Any]:
        self.job, self.backend, begin = job, load_plugin("backend", name)(job), time.perf_counter()
        self.backend.load()
        self.inputs = self.backend.place(job.arrays("input"))
        loaded = time.perf_counter()
        self.results = self.backend.run(self.inputs)
        return {"load_s": loaded - begin, "first_call_ms": 1e3 * (time.perf_counter() - loaded)}

    def check(self, limits: Any) -> tuple[float | None, str]:
        """The latest call's results."""
        from hotloop.measure.compare import compare_outputs

        with self._unmeasured():
            return compare_outputs(self.results, self.job.arrays("expected"), limits)

    def probe(self) -> str:
        """What is wrong away from the example, if anything is."""
        from hotloop.bench.probes import Probe

        with self._unmeasured():
            files = sorted(self.job.folder.glob("probe_*.npz"))
            return next(filter(None, (Probe.read(file).fault(self.backend) for file in files)), "")

    @contextlib.contextmanager
    def _unmeasured(self) -> Iterator[None]:
        """The memory that a check takes is not the backend's."""
        self.peak = self.peak_mb()
        yield
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        gc.collect()
        gc.freeze()

    def turn(self, seconds: float) -> Turn:
        run, inputs, clock = self.backend.run, self.inputs, time.perf_counter

        def call() -> float:
            self.results = None  # Freeing the last results is not part of this call.
            begin = clock()
            self.results = run(inputs)
            return clock() - begin

        return time_turn(call, TurnLength(seconds, long_call_s=_LONG_CALL_S))

    def peak_mb(self) -> float:
        found = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return max(self.peak, int(found[1]) * 1024 / 1e6 if found else 0.0)

    def describe(self) -> dict[str, Any]:
        return asdict(self.backend.describe()) | {"cpus": cpus_in_use()}

    def profile(self) -> None:
        self.backend.profile(self.inputs)


def _seed(model: Any) -> None:
    """So that a model with random weights is the same model in every run."""
    import numpy as np

    from hotloop.support.files import read_text

    random.seed(0)
    np.random.seed(0)
    if not model.is_mlir and (model.file is None or "torch" in read_text(model.file)):
        import torch

        torch.manual_seed(0)


def _failure(step: str, error: BaseException) -> tuple[str, str]:
    if isinstance(error, NoDeviceError):
        return NOT_RUN, str(error)
    if isinstance(error, ModuleNotFoundError):
        return "unavailable", f"{error}. docs/install.md lists the extras."
    cause = str(error) if isinstance(error, HotloopError) else f"{step} raised {describe(error)}"
    return "unsupported" if "unsupported" in cause else "failed", cause
