"""A built kernel, loaded into the model's process."""

import ctypes
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from hotloop.accelerate.store import KERNELS, LIBRARY, Entry, Packing
from hotloop.accelerate.symbols import function
from hotloop.importers.fx.spec import Spec
from hotloop.runtime import kernel as runtime
from hotloop.tree.layers import PACKED

T = TypeVar("T")


class KernelError(RuntimeError):
    """It found an index out of range, or sizes that do not agree."""


def packed(tensor: Tensor, packing: Packing) -> Tensor:
    """By batch, panel, step and lane."""
    whole = tensor.as_strided(packing.shape, packing.strides, tensor.storage_offset() + packing.offset)
    padded = pad(
        whole.flatten(1, -2).to(getattr(torch, packing.dtype)), (0, -whole.shape[-1] % packing.width)
    )
    return padded.unflatten(2, (-1, packing.width)).transpose(1, 2).flatten().clone()


class Kernel:
    def __init__(self, entry: Entry) -> None:
        # A copy of its own, since changing a file under a loaded library crashes the process.
        with tempfile.NamedTemporaryFile(dir=KERNELS.folder, prefix=".", suffix=".so") as file:
            file.write(entry.files[LIBRARY])
            file.flush()
            self._code = runtime.Kernel(file.name)
        record = entry.record
        self.address, self.parameters, self.written = (
            self._code.address or 0,
            record.parameters,
            record.written,
        )
        self.scratch, self.packing = record.scratch, record.packing

    def scratch_at(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """In bytes."""
        return {
            name: function(list(sizes), [f"return {text}"])(**sizes) for name, text in self.scratch.items()
        }

    @staticmethod
    def named(inputs: Sequence[T], outputs: Sequence[T], panels: T | None) -> dict[str, T]:
        """By the names of its parameters."""
        named = {
            f"{stem}{n}": x for stem, own in (("arg", inputs), ("out", outputs)) for n, x in enumerate(own)
        }
        return named if panels is None else named | {PACKED: panels}

    def bound(
        self, inputs: Sequence[Any], outputs: Sequence[Spec], sizes: Mapping[str, int]
    ) -> Callable[[], list[Tensor]]:
        """For checks and races. As in a graph, its memory is there before it is called."""
        # Whatever it fails to write, or reads too early, shows.
        made = [each.at(sizes).empty().fill_(-77) for each in outputs]
        panels = packed(inputs[self.packing.input], self.packing) if self.packing else None
        tensors = self.named(inputs, made, panels)
        tensors |= {
            name: torch.full([count], 255, dtype=torch.uint8)
            for name, count in self.scratch_at(sizes).items()
        }
        tensors |= {name: torch.tensor(value) for name, value in sizes.items()}
        pointers = (ctypes.c_void_p * len(self.parameters))(
            *(tensors[name].data_ptr() for name in self.parameters)
        )
        return partial(self._call, pointers, made, tensors)

    def _call(self, pointers: Any, outputs: list[Tensor], _: Any) -> list[Tensor]:
        if cause := self._code(pointers, {}):
            raise KernelError(cause)
        return outputs
