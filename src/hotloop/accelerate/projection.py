"""What compiling would save: a recorded step is rebuilt whole, and timed with and without its kernels.

So every kernel meets the caches as it would in the model, and each call pays for its own Python.
"""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from hotloop.accelerate.backend import Compiler
from hotloop.accelerate.rebuild import mapped
from hotloop.importers.fx.tracer import is_view
from hotloop.measure.race import race_functions
from hotloop.support.errors import HotloopError
from hotloop.support.results import brief
from hotloop.trace.et.graph import Node, Trace
from hotloop.trace.et.operators import operators
from hotloop.trace.et.order import in_order
from hotloop.trace.et.steps import count_steps, recorded_steps
from hotloop.trace.replay.calls import Call, Ref, Skipped, made_up, rebuild, refs
from hotloop.trace.simulate import schedule

_TURNS, _TURN_S = 11, 0.03
_POSITIVE = re.compile(r"sqrt|log|pow|batch_norm")
"""Their made-up inputs are positive, since NaN would spread and could change the times."""


class Saving(NamedTuple):
    """For one step."""

    seconds: float
    recorded_s: float
    """Of the operators that were rebuilt, with the profiler's time."""
    names: set[str]
    """Of those operators."""


class _Rebuilt:
    """Each operator is run once as it is added. Where one is left out, its results are made up."""

    def __init__(self, positive: set[Ref]) -> None:
        self.graph, self.inputs, self._positive = fx.Graph(), list[Tensor](), positive
        self._nodes: dict[Ref, fx.Node] = {}
        self._values: dict[fx.Node, Any] = {}
        self._last: fx.Node | None = None

    def _node(self, ref: Ref) -> fx.Node:
        if ref not in self._nodes:
            with self.graph.inserting_after(self._last) if self._last else self.graph.inserting_before(None):
                self._nodes[ref] = self._last = self.graph.placeholder(f"input_{len(self.inputs)}")
            self.inputs.append(made_up(ref, ref in self._positive))
            self._values[self._nodes[ref]] = self.inputs[-1].clone()
        return self._nodes[ref]

    def add(self, call: Call) -> bool:
        args, kwargs = mapped(call, self._node)
        given, named = fx.node.map_arg((args, kwargs), self._values.__getitem__)
        try:
            result = call.op(*given, **named)
        except Exception:  # Made-up values can be refused in any way.
            return False
        if isinstance(result, Tensor) and "empty" in call.op.name():
            return False  # What fills it may not be recorded.
        node = self.graph.call_function(call.op, args, kwargs)
        self._keep(call.results if isinstance(result, tuple) else call.results[0], node, result)
        return True

    def _keep(self, recorded: Any, node: fx.Node, value: Any) -> None:
        if isinstance(recorded, list) and isinstance(value, tuple | list):
            for n, pair in enumerate(zip(recorded, value, strict=False)):
                self._keep(pair[0], self.graph.call_function(operator.getitem, (node, n)), pair[1])
        elif isinstance(recorded, Ref) and isinstance(value, Tensor):
            self._values[node] = value
            if (value.shape, value.dtype) == (recorded.shape, getattr(torch, recorded.dtype)):
                self._nodes[recorded] = node

    def module(self) -> fx.GraphModule:
        """What nothing reads may be the model's result."""
        unread = [node for node in self._values if not node.users and node.op != "placeholder"]
        self.graph.output([node for node in unread if not _is_alias(node.target)])
        return fx.GraphModule(torch.nn.Module(), self.graph)


def _is_alias(op: Any) -> bool:
    return is_view(op) or (op is not operator.getitem and op._schema.is_mutable)


def time_step(traces: Sequence[Trace], budget: float) -> Saving:
    """From the first rank's last step."""
    nodes = in_order(trace := traces[0])
    steps = recorded_steps(nodes)
    inside, calls = set(nodes[nodes.index(steps[-1]) :] if steps else nodes), []
    for each in (each for each in operators(trace) if each.node in inside and not each.device_micros):
        with suppress(Skipped):
            # A number that leaves a tensor would end the graph. Later operators have it as a constant.
            if any(refs((call := rebuild(each.node)).results)):
                calls.append((each, call))
    rebuilt = _Rebuilt(
        {ref for _, call in calls if _POSITIVE.search(call.op.name()) for ref in refs(call.args)}
    )
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        taken = [each for each, call in calls if rebuilt.add(call)]
        if not taken:
            return Saving(0, 0, set())
        eager, inputs = rebuilt.module().forward, rebuilt.inputs
        del rebuilt
        compiled = torch.compile(eager, backend=Compiler(budget), dynamic=False)
        try:
            compiled(*inputs)
        except Exception as error:  # PyTorch's tracer can raise anything.
            raise HotloopError(f"{trace.origin}: its step does not compile ({brief(error)}).") from error
        before, after = race_functions([lambda: eager(*inputs), lambda: compiled(*inputs)], _TURNS, _TURN_S)
    share = 1 if steps else 1 / count_steps(list(traces))
    return Saving(
        share * median(old - new for old, new in zip(before, after, strict=True)),
        share * sum(each.host_micros for each in taken) / 1e6,
        {each.node.name for each in taken},
    )


def projected(traces: list[Trace], saving: Saving) -> list[Trace]:
    """The run with the rebuilt operators shortened alike, and with the start times that follow."""
    factor = max(1 - saving.seconds / saving.recorded_s, 0) if saving.recorded_s else 1
    every = (each for trace in traces for each in operators(trace) if each.node.name in saving.names)
    changing = {node for each in every for node in each.nodes if node.on_host}
    owed = 0.0  # Durations are whole microseconds. Rounding each alone would lose a small saving.

    def changed(node: Node) -> Node:
        nonlocal owed
        if node not in changing:
            return replace(node)
        exact = node.duration * factor + owed
        duration = max(round(exact), 0)
        owed = exact - duration
        attrs = {name: value for name, value in node.attrs.items() if name != "span_micros"}
        return replace(node, duration=duration, attrs=attrs | {"duration_source": "projected"})

    note = (
        "This is a projection: the operators share what compiling saves, and all start times are estimated."
    )
    copies = [
        replace(trace, nodes=list(map(changed, trace.nodes)), notes=[*trace.notes, note]) for trace in traces
    ]
    timeline = schedule.run(copies).complete(copies)
    for place, node in timeline.nodes.items():
        node.start = timeline.starts[place]
    return copies
