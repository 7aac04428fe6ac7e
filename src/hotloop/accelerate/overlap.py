"""Arguments that share memory. A compiled graph does its updates last, so it would read stale values."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from hotloop.importers.fx.spec import Spec

PLAIN = (Tensor, torch.nn.Parameter)


def overlaps(inputs: Sequence[Any], written: Collection[int]) -> bool:
    """Whether the memory of an input in `written` meets that of another."""
    spans = sorted(
        (x.data_ptr(), x.nbytes if x.is_contiguous() else Spec.of(x).span * x.itemsize, n in written)
        for n, x in enumerate(inputs)
        if type(x) in PLAIN and x.layout is torch.strided and x.numel()
    )
    end = end_of_written = 0
    for start, size, is_written in spans:
        if start < (end if is_written else end_of_written):
            return True
        end = max(end, start + size)
        end_of_written = max(end_of_written, start + size) if is_written else end_of_written
    return False


def guarded(
    compiled: Callable[..., Any], eager: Callable[..., Any], written: Collection[int]
) -> Callable[..., Any]:
    """PyTorch's own guards miss views that first overlap in a later call."""
    return lambda *inputs: (eager if overlaps(inputs, written) else compiled)(*inputs)
