"""A module on tensors as a program that the tuner takes, and running that as it is."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop.importers.mlir.convert import mlir_to_sdfg
from hotloop.importers.mlir.entry import result_types
from hotloop.importers.mlir.tensors import to_linalg
from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.call import call
from hotloop.measure.source import generate_source
from hotloop.programs.load import bind
from hotloop.programs.program import Program
from hotloop.runtime.layout import result_names
from hotloop.support.errors import HotloopError


def by_name(arrays: list[np.ndarray]) -> dict[str, np.ndarray]:
    """As the converter names and types them: its integers are signed, and it has no 0-d arrays."""
    return {
        f"arg{n}": np.atleast_1d(array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array)
        for n, array in enumerate(arrays)
    }


def to_program(linalg: str, origin: str, arrays: list[np.ndarray]) -> Program:
    return bind("model", mlir_to_sdfg(linalg, origin, "main", apart=True), origin, {}, by_name(arrays))


def built(sdfg: Any, origin: str) -> Binary:
    (binary,) = build([generate_source(sdfg)], alone=True, timeout=600)
    if not isinstance(binary, Binary):
        raise HotloopError(f"{origin}: the generated code does not build ({binary.reason}).")
    return binary


def as_plain_loops(
    text: str, origin: str, examples: list[np.ndarray]
) -> Callable[[list[np.ndarray]], list[np.ndarray]]:
    """A function of arrays like `examples`."""
    linalg, weights = to_linalg(text, origin)
    program = to_program(linalg, origin, examples + weights)
    binary, types = built(program.sdfg, origin), result_types(text)

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        after = call(binary, by_name(arrays + weights), program.symbols)
        results = [after[name] for name in result_names(after)]
        return [_as_declared(result, kind) for result, kind in zip(results, types, strict=True)]

    return run


def _as_declared(result: np.ndarray, kind: str) -> np.ndarray:
    result = result.view(f"u{result.itemsize}") if "ui" in kind else result
    return result if "x" in kind or ("[" in kind and "[]" not in kind) else result.reshape(())
