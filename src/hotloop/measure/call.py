"""Calling a binary in this process, for tests and notebooks. A crash takes the process with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hotloop.measure.binary import Binary, Kernel
from hotloop.runtime.layout import fill, is_result, layouts_of, scalars_of


def call(
    binary: Binary, inputs: Mapping[str, Any], symbols: Mapping[str, int] | None = None
) -> dict[str, np.ndarray]:
    """Runs on copies of `inputs`. Returns every array argument and result; results start as zeros."""
    scalars = scalars_of(inputs, symbols or {})
    arrays = {}
    for name, layout in layouts_of(binary.arguments, scalars).items():
        arrays[name] = layout.allocate(np.zeros)
        if not is_result(name):
            fill(name, arrays[name], inputs)
    kernel = Kernel(binary, scalars | arrays)
    kernel()
    kernel.close()
    return arrays
