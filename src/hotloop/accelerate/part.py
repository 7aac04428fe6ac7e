"""Operators that could run as one kernel, at fixed shapes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves, tree_map_only

from hotloop.importers.fx.function import lower
from hotloop.importers.fx.index import Unsupported
from hotloop.importers.fx.spec import Spec
from hotloop.importers.fx.tracer import is_view, tracing

MAX_BYTES = 2**30
"""Of a part's inputs. Checking a kernel takes several times as much."""
_FEW_OPERATORS, _FEW_BYTES = 3, 2**16
_supported: dict[str, bool] = {}


@dataclass(frozen=True, eq=False)
class Part:
    module: fx.GraphModule
    """PyTorch's own way to compute it, which is the reference. It returns a tuple of new tensors."""
    inputs: tuple[Any, ...]
    """Specs, and numbers that the kernel has built in."""

    @cached_property
    def operators(self) -> list[Any]:
        targets = (node.target for node in self.module.graph.nodes)
        return [op for op in targets if isinstance(op, torch._ops.OpOverload) and not is_view(op)]

    @property
    def specs(self) -> list[Spec]:
        return [each for each in self.inputs if isinstance(each, Spec)]

    @property
    def name(self) -> str:
        counts = Counter(op.overloadpacket.__name__ for op in self.operators)
        return ", ".join(name if count == 1 else f"{count} {name}" for name, count in counts.items())

    @property
    def shape(self) -> str:
        """That of its largest input."""
        return (
            "x".join(
                map(
                    str,
                    max((each.shape for each in self.specs), key=lambda s: torch.Size(s).numel(), default=()),
                )
            )
            or "scalar"
        )

    @property
    def input_bytes(self) -> int:
        return sum(each.bytes for each in self.specs)

    @property
    def is_small(self) -> bool:
        """Whether calling a kernel would cost about as much as PyTorch takes."""
        largest = max((each.elements * each.torch_dtype.itemsize for each in self.specs), default=0)
        return not self.specs or (len(self.operators) < _FEW_OPERATORS and largest < _FEW_BYTES)

    def listing(self, floats: bool = True) -> str:
        """The same for equal parts, whatever their nodes are called. Without `floats`, also for parts that
        differ in those alone, as an optimiser's do from step to step."""
        numbers = {node: f"%{n}" for n, node in enumerate(self.module.graph.nodes)}

        def shown(value: Any) -> Any:
            return (
                numbers[value]
                if isinstance(value, fx.Node)
                else value
                if floats or not isinstance(value, float)
                else 0.0
            )

        calls = [
            f"{numbers[node]} = {getattr(node.target, '__name__', node.target)}"
            f"{fx.node.map_aggregate((node.args, node.kwargs), shown)}"
            for node in numbers
            if node.op != "placeholder"
        ]
        return "\n".join([*map(repr, self.inputs), *calls])

    def examples(self, fill: Callable[[Spec], Tensor]) -> list[Any]:
        """`fill` gives the flat memory of an input."""
        if sum(each.span * each.torch_dtype.itemsize for each in self.specs) > MAX_BYTES:
            raise Unsupported(f"its inputs exceed {MAX_BYTES >> 20} MiB")
        return [fill(x).as_strided(x.shape, x.strides) if isinstance(x, Spec) else x for x in self.inputs]


def is_supported(op: Any, args: Any, kwargs: Any) -> bool:
    """Whether one call, with specs in place of its tensors, lowers."""
    key = repr((op, tree_map_only(float, lambda number: number in (0.5, 2), (args, kwargs))))
    if key not in _supported:
        _supported[key] = _lowers(op, args, kwargs)
    return _supported[key]


def _lowers(op: Any, args: Any, kwargs: Any) -> bool:
    def call(*tensors: Tensor) -> list[Tensor]:
        rest = iter(tensors)
        given, named = tree_map_only(Spec, lambda _: next(rest), (args, kwargs))
        return [each for each in tree_leaves(op(*given, **named)) if isinstance(each, Tensor)]

    specs = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Spec)]
    try:
        with tracing() as tracer:
            tensors = [each.empty() for each in specs]
            for tensor in tensors:
                tracer.argument(tensor, "")
            with tracer:
                outputs = [Spec.of(each) for each in call(*tensors)]
        lower(call, specs, outputs)
    except Unsupported:
        return False
    return True
