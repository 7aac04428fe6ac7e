"""A function on tensors in an `.mlir` file: TOSA, StableHLO, linalg or the torch dialect."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.bench.frontends.base import Frontend, Inputs
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text

MAX_BYTES = 2**30
_TENSOR = re.compile(r"tensor<((?:[\d?]+x)*)(\w+)>|!torch\.vtensor<\[([\d?,]*)\],(\w+)>")
_PREFIXES = {"f": "float", "i": "int", "si": "int", "ui": "uint"}
_MISLOWERED = re.compile(
    r"torch\.aten\.(maximum|minimum|clamp(_min|_max)?(\.Tensor)?|hardtanh|hardsigmoid|relu6|argmax|argmin|max\.dim"
    r"|min\.dim|isfinite|trunc|fmod\.(Tensor|Scalar)|floor_divide|div\.(Tensor|Scalar)_mode|neg)(?![\w.])"
)

Run = Callable[[list[np.ndarray]], list[np.ndarray]]


@dataclass(frozen=True)
class MlirSource:
    path: Path
    function: str | None = None


class MlirFile(Frontend):
    """`inputs` holds `arg0`, `arg1`, ..., or nothing."""

    @classmethod
    def accepts(cls, model: Any, inputs: Inputs) -> bool:
        return isinstance(model, MlirSource)

    def __init__(self, model: MlirSource, inputs: Inputs) -> None:
        from hotloop.importers.mlir.entry import as_main

        super().__init__(model, inputs)
        self.text, types = as_main(
            read_text(model.path, MAX_BYTES), str(model.path), model.function, MAX_BYTES
        )
        if _MISLOWERED.search(self.text):
            from hotloop.bench.frontends.pytorch.dialect import correct_operators

            self.text = correct_operators(self.text, _MISLOWERED)
        self.types = {f"arg{n}": parse_type(f"arg{n}", text) for n, text in enumerate(types)}

    def export(self) -> str:
        return self.text

    def arrays(self) -> list[np.ndarray]:
        return self._examples[0]

    def expected(self) -> list[np.ndarray]:
        return self._examples[1]

    def evaluate(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        if re.search("gather|scatter|extract |dynamic_|index_select|embedding|aten.index", self.text):
            raise NotImplementedError  # Other values could lead to indices out of bounds.
        return self._examples[2](arrays)

    @cached_property
    def _examples(self) -> tuple[list[np.ndarray], list[np.ndarray], Run]:
        inputs = self._given() if self.inputs else self._made_up(signed=True)
        run = self._executor(inputs)
        outputs = run(inputs)
        if not self.inputs and not all(np.isfinite(each).all() for each in outputs):
            outputs = run(inputs := self._made_up(signed=False))
        return inputs, outputs, run

    def _given(self) -> list[np.ndarray]:
        given = self.inputs if isinstance(self.inputs, dict) else {}
        if set(given) != set(self.types):
            raise HotloopError(f"the inputs hold {', '.join(given)}. Give {', '.join(self.types)}.")
        for name, (shape, dtype) in self.types.items():
            have = given[name]
            fits = len(shape) == have.ndim and all(
                a in (None, b) for a, b in zip(shape, have.shape, strict=True)
            )
            if not fits or have.dtype != dtype:
                wanted = f"{dtype} {shape}".replace("None", "?")
                raise HotloopError(f"the input {name} is {have.dtype} {have.shape}. Give {wanted}.")
        return [given[name] for name in self.types]

    def _made_up(self, signed: bool) -> list[np.ndarray]:
        from hotloop.programs.npzfile import check_memory

        random, arrays = np.random.default_rng(0), []
        for name, (shape, dtype) in self.types.items():
            if None in shape:
                raise HotloopError(f"{name} has a dynamic size. Give arrays with --inputs FILE.npz.")
            check_memory(8 * int(np.prod(shape, dtype=object)), name)
            if dtype.kind == "f":
                arrays.append(np.asarray(random.uniform(-1 if signed else 0.1, 1, shape), dtype))
            else:  # No zero to divide by, and small enough for most tables.
                low, high = (0, 2) if dtype.kind == "b" else (1, 4)
                arrays.append(np.asarray(random.integers(low, high, shape), dtype))
        return arrays

    def _executor(self, inputs: list[np.ndarray]) -> Run:
        """A file has no framework. Plain loops from g++ at least share no code generator with IREE."""
        from hotloop.measure.mlir import as_plain_loops

        try:
            run = as_plain_loops(self.text, str(self.model.path), inputs)
        except HotloopError as error:
            print(f"Plain loops cannot be the reference: {error}")
            self.reference = "IREE for a generic CPU, so IREE's rows have no independent check"
            return self._on_generic_cpu()
        self.reference = "plain loops, compiled by the C++ compiler"
        return run

    def _on_generic_cpu(self) -> Run:
        from hotloop.bench.backends.base import Job
        from hotloop.bench.backends.iree import IreeCpu

        with tempfile.TemporaryDirectory() as folder:
            job = Job(Path(folder), threads=1, flags=("--iree-llvmcpu-target-cpu=generic",))
            job.mlir.write_text(self.text, encoding="utf-8")
            job.build.mkdir(parents=True)
            backend = IreeCpu(job)
            backend.compile()
            backend.load()
        return lambda inputs: [np.array(result) for result in backend.run(backend.place(inputs))]


def parse_type(name: str, text: str) -> tuple[tuple[Any, ...], np.dtype]:
    if not (found := _TENSOR.fullmatch(text)):
        remedy = "`hotloop tune` takes memrefs." if "memref" in text else "Pass a scalar as tensor<f32>."
        raise HotloopError(f"{name} is a {text}, and the backends take ranked tensors. {remedy}")
    shape = tuple(
        None if size == "?" else int(size) for size in re.findall(r"\d+|\?", found[1] or found[3] or "")
    )
    element = found[2] or found[4]
    if element == "i1":
        return shape, np.dtype(bool)
    if not (kind := re.fullmatch(r"(f(?!8)|i|si|ui)(8|16|32|64)", element)):
        raise HotloopError(f"{name} holds {element}. Use i1, or integers or floats that NumPy has.")
    return shape, np.dtype(_PREFIXES[kind[1]] + kind[2])
