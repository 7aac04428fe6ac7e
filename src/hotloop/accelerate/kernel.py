"""Calling a built kernel on PyTorch's own memory."""

import ctypes
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hotloop.accelerate.overlap import overlaps
from hotloop.accelerate.part import Part
from hotloop.accelerate.store import KERNELS, LIBRARY, Entry
from hotloop.runtime import kernel as runtime


class Kernel:
    """Takes the place of `part.module`, for inputs that match `part.inputs`. The caller checks that."""

    def __init__(self, part: Part, entry: Entry) -> None:
        record, self._fallback = entry.record, part.module.forward
        # A copy of its own, since changing a file under a loaded library crashes the process.
        with tempfile.NamedTemporaryFile(dir=KERNELS.folder, prefix=".", suffix=".so") as file:
            file.write(entry.files[LIBRARY])
            file.flush()
            self._code = runtime.Kernel(file.name)
        self._arguments, self._written = record.arguments, record.written
        self._outputs = [(each.shape, each.strides, each.torch_dtype) for each in record.outputs]
        self._pointers = ctypes.c_void_p * len(record.arguments)

    def __call__(self, *inputs: Any, _empty: Callable[..., Tensor] = torch.empty_strided) -> Sequence[Tensor]:
        if self._written and overlaps(inputs, self._written):
            return self._fallback(*inputs)
        outputs = [
            _empty(shape, strides, dtype=dtype, device="cpu") for shape, strides, dtype in self._outputs
        ]
        tensors = (*inputs, *outputs)
        pointers = [tensors[n].data_ptr() for n in self._arguments]
        if not all(pointers):  # PyTorch has tensors of zeros without memory.
            return self._fallback(*inputs)
        if cause := self._code(self._pointers(*pointers), {}):
            raise RuntimeError(f"In a kernel of hotloop's, {cause}.")
        if self._written:
            torch.autograd.graph.increment_version([inputs[n] for n in self._written])
        return outputs
