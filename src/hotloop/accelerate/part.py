"""Operators that could run as one kernel."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves, tree_map_only

from hotloop.importers.fx.function import Lowered, lower
from hotloop.importers.fx.layers import LAYERS
from hotloop.importers.fx.sizes import Polynomial, Unsupported, value_at
from hotloop.importers.fx.spec import Spec
from hotloop.importers.fx.tracer import is_view

MAX_BYTES = 2**30
"""Of a part's inputs. Checking a kernel takes several times as much."""
_FEW_OPERATORS, _FEW_BYTES = 3, 2**16
_supported: dict[str, bool] = {}


def counted(names: Mapping[str, int]) -> str:
    return ", ".join(name if count == 1 else f"{count} {name}" for name, count in names.items())


@dataclass(frozen=True, eq=False)
class Part:
    graph: fx.Graph
    """PyTorch's own way to compute it, which is the reference. It returns a tuple of new tensors."""
    inputs: tuple[Any, ...]
    """Specs and sizes."""
    outputs: tuple[Spec, ...] | None = None
    """None leaves their strides to PyTorch's operators."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """An example of each symbol."""
    constants: tuple[int, ...] = ()
    """The inputs that never change."""
    rest: Callable[[], "Part"] | None = None
    """Gives its operators without its layer."""

    @cached_property
    def module(self) -> fx.GraphModule:
        return fx.GraphModule(torch.nn.Module(), self.graph)

    @cached_property
    def lowered(self) -> Lowered:
        """Raises Unsupported."""
        if sum(each.span * each.torch_dtype.itemsize for each in self.specs) > MAX_BYTES:
            raise Unsupported(f"its inputs exceed {MAX_BYTES >> 20} MiB")
        return lower(self.module.forward, self.inputs, self.outputs, self.sizes, self.constants)

    @cached_property
    def operators(self) -> list[Any]:
        targets = (node.target for node in self.graph.nodes)
        return [op for op in targets if isinstance(op, torch._ops.OpOverload) and not is_view(op)]

    @cached_property
    def layer(self) -> fx.Node | None:
        """Its product, convolution, pooling or attention."""
        return next((node for node in self.graph.nodes if node.target in LAYERS), None)

    def at(self, sizes: Mapping[str, int]) -> "Part":
        """With another example."""
        return replace(self, sizes=sizes)

    @property
    def specs(self) -> list[Spec]:
        """Of its tensors, in the example."""
        return [each.at(self.sizes) for each in self.inputs if isinstance(each, Spec)]

    @property
    def name(self) -> str:
        return counted(Counter(op.overloadpacket.__name__ for op in self.operators))

    @property
    def shape(self) -> str:
        """That of its largest input."""
        largest = max(self.specs, key=lambda each: each.elements, default=None)
        return "x".join(map(str, largest.shape if largest else ())) or "scalar"

    @property
    def input_bytes(self) -> int:
        return sum(each.bytes for each in self.specs)

    @property
    def is_small(self) -> bool:
        """Whether a kernel could save only microseconds."""
        specs = (*self.specs, *(each.at(self.sizes) for each in self.outputs or ()))
        largest = max((each.elements * each.torch_dtype.itemsize for each in specs), default=0)
        return not specs or (len(self.operators) < _FEW_OPERATORS and largest < _FEW_BYTES)

    @cached_property
    def identity(self) -> str:
        return self.listing()

    def listing(self, floats: bool = True) -> str:
        """The same for equal parts, whatever their nodes are called. Without `floats`, also for parts that
        differ in those alone, as an optimiser's do from step to step."""
        numbers = {node: f"%{n}" for n, node in enumerate(self.graph.nodes)}

        def shown(value: Any) -> Any:
            if isinstance(value, fx.Node):
                return numbers[value]
            return value if floats or not isinstance(value, float) else 0.0

        calls = [
            f"{numbers[node]} = {getattr(node.target, '__name__', node.target)}"
            f"{fx.node.map_aggregate((node.args, node.kwargs), shown)}"
            for node in numbers
            if node.op != "placeholder"
        ]
        return "\n".join([*map(repr, self.inputs), *calls, repr((self.outputs, self.constants))])

    def examples(self, fill: Callable[[Spec], Tensor]) -> list[Any]:
        """`fill` gives the flat memory of an input."""

        def example(given: Any) -> Any:
            if isinstance(given, Spec):
                return fill(spec := given.at(self.sizes)).as_strided(spec.shape, spec.strides)
            return value_at(given, self.sizes) if isinstance(given, Polynomial) else given

        return list(map(example, self.inputs))


@dataclass(frozen=True)
class Use:
    """One call of an operator, with specs and sizes in place of its tensors and symbolic integers."""

    op: Any
    args: Any
    kwargs: Any
    sizes: Mapping[str, int] = field(default_factory=dict)
    wanted: Collection[int] | None = None
    """The results that are used. None is all."""

    @cached_property
    def key(self) -> str:
        """Of numbers, only an exponent decides whether it lowers."""
        given = fx.node.map_aggregate(
            (self.args, self.kwargs), lambda x: x in (0.5, 2, 0) if isinstance(x, float) else x
        )
        return repr((self.op, given, self.wanted))

    @property
    def is_supported(self) -> bool:
        if self.key not in _supported:
            _supported[self.key] = self._lowers()
        return _supported[self.key]

    def _lowers(self) -> bool:
        def call(*inputs: Any) -> list[Tensor]:
            rest = iter(inputs)
            given, named = tree_map_only((Spec, Polynomial), lambda _: next(rest), (self.args, self.kwargs))
            results = enumerate(tree_leaves(self.op(*given, **named)))
            return [
                x for n, x in results if isinstance(x, Tensor) and (self.wanted is None or n in self.wanted)
            ]

        inputs = [
            each for each in tree_leaves((self.args, self.kwargs)) if isinstance(each, Spec | Polynomial)
        ]
        try:
            lower(call, inputs, None, self.sizes)
        except Unsupported:
            return False
        return True
