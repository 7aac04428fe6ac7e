"""Calling a built kernel on PyTorch's own memory."""

import ctypes
import tempfile
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hotloop.accelerate.part import Part
from hotloop.accelerate.spec import Spec
from hotloop.accelerate.store import LIBRARY, Entry
from hotloop.files import cache_dir
from hotloop.measure.binary import entry_points


class Kernel:
    """Takes the place of `part.module`, for inputs that match `part.inputs`. The caller checks that."""

    def __init__(self, part: Part, entry: Entry) -> None:
        record, self._fallback = entry.record, part.module.forward
        # A copy of its own, since changing a file under a loaded library crashes the process.
        with tempfile.NamedTemporaryFile(dir=cache_dir("kernels"), prefix=".", suffix=".so") as file:
            file.write(entry.files[LIBRARY])
            file.flush()
            start, self._call, _ = entry_points(file.name, record.symbol)
        self._arguments, self._written = record.arguments, record.written
        self._outputs = [(each.shape, each.strides, each.torch_dtype) for each in record.outputs]
        self._bytes = {
            n: each.span * each.torch_dtype.itemsize
            for n, each in enumerate(part.inputs)
            if isinstance(each, Spec)
        }
        self._pointers = (ctypes.c_void_p * len(record.arguments))()
        self._state, self._busy = ctypes.c_void_p(start(self._pointers)), threading.Lock()
        if not self._state:
            raise OSError("its initialiser failed")

    def __call__(self, *inputs: Any, _empty: Callable[..., Tensor] = torch.empty_strided) -> Sequence[Tensor]:
        # The kernel's scratch arrays serve one call at a time.
        if (self._written and self._overlap(inputs)) or not self._busy.acquire(False):
            return self._fallback(*inputs)
        try:
            outputs = [
                _empty(shape, strides, dtype=dtype, device="cpu") for shape, strides, dtype in self._outputs
            ]
            tensors = (*inputs, *outputs)
            self._pointers[:] = pointers = [tensors[n].data_ptr() for n in self._arguments]
            if not all(pointers):  # PyTorch has tensors of zeros without memory.
                return self._fallback(*inputs)
            self._call(self._state, self._pointers)
        finally:
            self._busy.release()
        if self._written:
            torch.autograd.graph.increment_version([inputs[n] for n in self._written])
        return outputs

    def _overlap(self, inputs: Sequence[Any]) -> bool:
        starts, sizes = {n: inputs[n].data_ptr() for n in self._bytes}, self._bytes
        return any(
            -sizes[other] < starts[other] - starts[own] < sizes[own]
            for own in self._written
            for other in starts
            if other != own
        )
