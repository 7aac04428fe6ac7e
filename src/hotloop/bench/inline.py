"""A model compiled for use in this process."""

import io
import tempfile
import threading
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.bench.arguments import arrays_in, as_array, is_narrow, overwrite, require_apart
from hotloop.bench.backends.base import Job
from hotloop.bench.frontends.base import leaves
from hotloop.bench.frontends.choose import choose_frontend, examples
from hotloop.bench.networks.load import as_inputs
from hotloop.bench.plugins import load_plugin
from hotloop.bench.probes import example_tolerances, make_probes
from hotloop.measure.compare import compare_outputs, like
from hotloop.measure.machine import available_cpus
from hotloop.support.errors import HotloopError

_COMPILING = threading.Lock()
"""Exporting, and hiding what the compilers print, change state that all threads share."""


class CompiledModel:
    """Takes the example's arguments, or just their arrays in order, and updates those that the model does.

    It returns a list of new NumPy arrays, or if `nested` what the model returns.

    Calls from several threads take turns, as a backend has one set of buffers and each call uses every CPU.
    """

    def __init__(self, model: Any, inputs: Any, backend: str, nested: bool = False) -> None:
        name, _, target = backend.partition(":")
        if (kind := load_plugin("backend", name)).frontends is not None:
            remedy = (
                'Use torch.compile(model, backend="hotloop")'
                if name == "hotloop"
                else "Call the model itself"
            )
            raise HotloopError(f"`{backend}` takes no MLIR. {remedy}, or choose another backend.")
        self._running, self._folder = threading.Lock(), tempfile.TemporaryDirectory()
        with _COMPILING:
            frontend_name, frontend = choose_frontend(model, as_inputs(inputs))
            self._inputs, self._expected = examples(frontend)
            self._form, self._updated = frontend.inputs, frontend.updated()
            arrays = (each for each in leaves(self._form) if hasattr(each, "shape"))
            self._narrow = {n for n, each in enumerate(arrays) if is_narrow(each)}
            self._result = frontend.nested if nested else list
            self.mlir, self._guards = frontend.export_guarded()
            job = Job(
                Path(self._folder.name), available_cpus(), frontend=frontend_name, target=target or None
            )
            job.build.mkdir(parents=True)
            job.mlir.write_text(self.mlir, encoding="utf-8")
            for number, array in enumerate(self._inputs):
                np.save(job.folder / f"input_{number}.npy", array)
            self._backend = kind(job)
            with redirect_stdout(io.StringIO()):
                self._backend.compile()
                self._backend.load()
            limits = example_tolerances(frontend, self._inputs, self._expected)
            if fault := compare_outputs(self._run(self._inputs), self._expected, limits)[1]:
                raise HotloopError(
                    f"`{backend}` is wrong on the example inputs: {fault}. Try another backend."
                )
            for probe in make_probes(frontend, self._inputs, self.mlir):
                if fault := probe.fault(self._backend):
                    raise HotloopError(f"`{backend}` is wrong: {fault}. Try another backend.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = arrays_in(self._form, args, kwargs)
        arrays = [as_array(n, each, n in self._narrow) for n, each in enumerate(given)]
        have, wanted = ([f"{a.dtype}{list(a.shape)}" for a in side] for side in (arrays, self._inputs))
        if have != wanted:
            raise HotloopError(f"The inputs are {', '.join(have)}. Give {', '.join(wanted)}, as compiled.")
        require_apart(given, self._updated)
        results = self._run(arrays)
        count = len(results) - len(self._updated)
        for number, new in zip(self._updated, results[count:], strict=True):
            overwrite(given[number], new)
        return self._result(results[:count])

    def _run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        with self._running:
            results = [np.array(each) for each in self._backend.run(self._backend.place(arrays))]
        count = len(results) - len(self._guards)
        for message, applies in zip(self._guards, results[count:], strict=True):
            if applies.any():
                raise HotloopError(message)
        return [
            like(result, expected) for result, expected in zip(results[:count], self._expected, strict=True)
        ]
