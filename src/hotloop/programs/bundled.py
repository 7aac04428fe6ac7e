"""The kernels that ship with hotloop. One function is both the DaCe program and the NumPy reference."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dace.frontend.python.parser import DaceProgram

from hotloop.programs import frontend, kernels
from hotloop.programs.given import generator
from hotloop.programs.load import bind
from hotloop.programs.program import NumpyReference, Program
from hotloop.programs.signature import Signature

Initialiser = Callable[..., Mapping[str, Any]]
"""Takes a random generator and the preset's values by name, and returns arguments by name."""


@dataclass(frozen=True)
class Kernel:
    function: DaceProgram
    presets: Mapping[str, Mapping[str, Any]]
    initialiser: Initialiser | None

    def load(self, preset: str) -> Program:
        name, sizes = self.function.f.__name__, self.presets[preset]
        sdfg = frontend.parse(self.function, name, {})
        signature = Signature(sdfg, name)
        values = dict(sizes)
        if self.initialiser:
            values |= self.initialiser(generator(0, name), **sizes)
        for argument, layout in signature.layouts(signature.solve(sizes)).items():
            if argument not in values:
                values[argument] = generator(0, argument).uniform(-1, 1, layout.shape)
            values[argument] = np.asarray(values[argument], layout.dtype)
        program = bind(name, sdfg, name, {}, values)
        file, arguments = self.function.f.__code__.co_filename, tuple(self.function.argnames)
        reference = NumpyReference(file, name, arguments, {}, symbols=dict(program.symbols))
        return replace(program, numpy=reference, source=frontend.source_of(self.function))


def kernel(
    initialiser: Initialiser | None = None, /, **presets: Mapping[str, Any]
) -> Callable[[DaceProgram], DaceProgram]:
    """Bundles a `@dace.program`. Arguments that the initialiser leaves out are uniform in [-1, 1)."""

    def attach(function: DaceProgram) -> DaceProgram:
        function.kernel = Kernel(function, presets, initialiser)
        return function

    return attach


def bundled_kernels() -> dict[str, Kernel]:
    found = {}
    for module in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}."):
        for name, value in vars(importlib.import_module(module.name)).items():
            if isinstance(value, DaceProgram) and hasattr(value, "kernel"):
                found[name] = value.kernel
    return found
