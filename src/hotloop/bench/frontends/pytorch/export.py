"""`torch.export`, then IREE's importer: a module in the torch dialect, with the weights as constants."""

import re
import warnings
from typing import Any

import torch
from iree.compiler.extras.fx_importer import FxImporter
from torch import Tensor
from torch._decomp import decomposition_table
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from hotloop.bench.frontends.base import Inputs
from hotloop.bench.frontends.pytorch import tensors
from hotloop.bench.frontends.pytorch.decompositions import decompositions
from hotloop.bench.frontends.pytorch.flat import Flat, widened
from hotloop.bench.frontends.pytorch.graphs import locate_pooled_nan, widen_bfloat16, widen_bytes
from hotloop.bench.frontends.pytorch.guards import add_guards
from hotloop.bench.frontends.pytorch.training import TrainingStep
from hotloop.support.errors import HotloopError

_UNKNOWN = re.compile(r'torch\.operator "torch\.([^"]+)"')


class _Flat(Flat):
    def forward(self, *given: Tensor) -> tuple[Tensor, ...]:
        with _PlainBatchNorm():
            return super().forward(*given)


def _batch_norm(
    x: Tensor, mean: Any, variance: Any, weight: Any, bias: Any, training: bool, momentum: float, eps: float
) -> Tensor:
    """PyTorch's own decomposition gives a graph that its export then refuses."""
    axes, shape = [0, *range(2, x.dim())], [1, -1] + [1] * (x.dim() - 2)
    if training:
        running, count = (mean, variance), x.numel() // x.shape[1]
        mean = x.mean(axes)
        variance = (x - mean.view(shape)).square().mean(axes)
        for old, new in zip(running, (mean, variance * count / (count - 1)), strict=True):
            if old is not None:
                old.copy_((1 - momentum) * old + momentum * new.detach())
    scale = torch.rsqrt(variance + eps) if weight is None else torch.rsqrt(variance + eps) * weight
    x = (x - mean.view(shape)) * scale.view(shape)
    return x if bias is None else x + bias.view(shape)


class _PlainBatchNorm(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_batch_norm if function is torch.nn.functional.batch_norm else function)(
            *args, **kwargs or {}
        )


def export_model(model: Any, inputs: Inputs, updated: list[int], guarded: bool) -> tuple[str, list[str]]:
    """The module, and the messages of its guards."""
    # Export would take one tensor that is passed twice for one input.
    flat: Any = _Flat(model, inputs, updated)
    given = tuple(
        widened(tensor).detach().clone(memory_format=torch.contiguous_format) for tensor in tensors(inputs)
    )
    table = decompositions()
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # It is one operator, which only PyTorch has.
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning), torch.no_grad():
            if isinstance(model, TrainingStep):
                with sdpa_kernel(SDPBackend.MATH):  # The gradient of fused attention has no decomposition.
                    flat = make_fx(flat.forward)(*given)
            return _import(torch.export.export(flat, given), table, guarded)
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)


def _import(exported: Any, table: dict[Any, Any], guarded: bool) -> tuple[str, list[str]]:
    """Operators that the torch dialect lacks are decomposed, for as long as PyTorch knows how."""
    while True:
        program = exported.run_decompositions(table)
        if changed := list(program.graph_signature.buffers_to_mutate.values()):
            raise HotloopError(f"the model changes its buffer {changed[0]}. Pass state in and return it.")
        program.state_dict.update(program.constants)  # The importer looks for every buffer there.
        widen_bfloat16(program)
        widen_bytes(program.graph)
        locate_pooled_nan(program.graph)
        importer, messages = FxImporter(), add_guards(program.graph) if guarded else []
        try:
            importer.import_frozen_program(program)
        except NotImplementedError as error:
            raise HotloopError(f"unsupported op: {error}. Write the model with other operators.") from error
        text = str(importer.module)
        if not (unknown := sorted(set(_UNKNOWN.findall(text)))):
            return text, messages
        further = {
            op: rule
            for op, rule in decomposition_table.items()
            if str(op).removesuffix(".default") in unknown and op not in table
        }
        if not further:
            raise HotloopError(f"unsupported op {', '.join(unknown)}. Write it with other operators.")
        table = table | further
