"""A model compiled for use in this process."""

import io
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.backends.base import Job
from hotloop.bench.check import check, like, tolerances
from hotloop.errors import HotloopError
from hotloop.frontends.choose import choose_frontend, examples
from hotloop.measure.machine import available_cpus
from hotloop.networks.load import as_inputs
from hotloop.plugins import load_plugin


class CompiledModel:
    """Takes arrays like the example's, in order, and returns a list of NumPy arrays."""

    def __init__(self, model: Any, inputs: Any, backend: str) -> None:
        name, _, target = backend.partition(":")
        if (kind := load_plugin("backend", name)).frontends is not None:
            raise HotloopError(
                f"`{backend}` takes no MLIR. Call the model itself, or choose another backend."
            )
        frontend_name, frontend = choose_frontend(model, as_inputs(inputs))
        self._inputs, self._expected = examples(frontend)
        self.mlir = frontend.export()
        self._folder = tempfile.TemporaryDirectory()
        job = Job(Path(self._folder.name), available_cpus(), frontend=frontend_name, target=target or None)
        job.build.mkdir(parents=True)
        job.mlir.write_text(self.mlir, encoding="utf-8")
        for number, array in enumerate(self._inputs):
            np.save(job.folder / f"input_{number}.npy", array)
        self._backend = kind(job)
        with redirect_stdout(io.StringIO()):
            self._backend.compile()
            self._backend.load()
        if fault := check(self(*self._inputs), self._expected, tolerances(self._expected))[1]:
            raise HotloopError(f"`{backend}` is wrong on the example inputs: {fault}. Try another backend.")

    def __call__(self, *given: Any) -> list[np.ndarray]:
        arrays = [np.asarray(each.detach() if hasattr(each, "detach") else each, order="C") for each in given]
        have, wanted = ([f"{a.dtype}{list(a.shape)}" for a in side] for side in (arrays, self._inputs))
        if have != wanted:
            raise HotloopError(f"The inputs are {', '.join(have)}. Give {', '.join(wanted)}, as compiled.")
        results = self._backend.run(self._backend.place(arrays))
        return [like(result, expected) for result, expected in zip(results, self._expected, strict=True)]
