"""From an ATen graph to the function that runs it, with kernels wherever they have won."""

import logging
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any

import torch
from torch import fx
from torch.fx.graph import _BoxedCodeGen

from hotloop.accelerate.calls import is_callable
from hotloop.accelerate.encoding import Launch, Step
from hotloop.accelerate.freezing import CONSTANT, Constants, is_constant
from hotloop.accelerate.graphs import COPY, base, extract, is_operator, origin, root
from hotloop.accelerate.kernel import Kernel, packed
from hotloop.accelerate.libraries import PYTORCH, use_library
from hotloop.accelerate.part import Part
from hotloop.accelerate.program import Program
from hotloop.accelerate.sites import Cutter, Site, is_step
from hotloop.accelerate.store import FASTER, Entry, Record
from hotloop.accelerate.symbols import hoist_sizes

_log = logging.getLogger(__name__)
Tuner = Callable[[Mapping[Part, float]], Mapping[Part, Entry]]
"""From how often each part runs."""
_LONG = 4


def assemble(
    module: fx.GraphModule, tune: Tuner, note: Callable[[Counter[str]], None] = lambda _: None
) -> Callable[[list[Any]], Any]:
    """It changes the module's graph. The function empties the list of inputs that it is given.

    `note` gets the operators for which there are no kernels.
    """
    graph = module.graph
    symbols = hoist_sizes(graph)
    cutter, entries = Cutter(graph, symbols), dict[str, Entry]()
    left = (
        node for node in graph.nodes if is_step(node) and is_operator(node) and node not in cutter.fusable
    )
    note(Counter(node.target.overloadpacket.__name__ for node in left))
    while True:
        steps = cutter.steps()
        sites = [each for each in steps if isinstance(each, Site) and _needs_kernel(each, symbols)]
        new = {site.part.identity: site.part for site in sites if site.part.identity not in entries}
        counts = Counter(site.part.identity for site in sites)
        entries |= {
            part.identity: entry for part, entry in tune({p: counts[k] for k, p in new.items()}).items()
        }
        # What was fused with a layer that has lost, or with an update that cannot be, is cut again.
        records = {site: entries[site.part.identity].record for site in sites}
        lost = {
            site.layer: own.library for site, own in records.items() if site.layer and own.status != FASTER
        }
        updates = {node for site in sites for node in _overlapping_updates(site)}
        halved = [site for site, own in records.items() if _is_too_much(site, own) and cutter.halve(site)]
        if not (lost or updates or halved):
            break
        cutter.fusable -= {*lost, *updates}
        for layer, library in lost.items():
            use_library(layer, library or PYTORCH)
    kernels = {name: _loaded(entry) for name, entry in entries.items() if entry.record.status == FASTER}
    chosen: list[Step] = []
    for step in steps:
        if isinstance(step, fx.Node):
            chosen.append(step)
        elif step in records and (kernel := kernels.get(step.part.identity)):
            chosen.append(Launch(step, kernel, _panels(step, kernel)))
        else:
            chosen += step.members
    return _Outer(module, symbols).function(chosen)


def _needs_kernel(site: Site, symbols: Mapping[Any, fx.Node]) -> bool:
    """A small part is not worth compiling, unless Python would have to run it."""
    is_idle = not site.outputs and all(node.target is not COPY for node in site.members)
    is_small = (
        site.part.is_small
        and not (site.symbols or site.layer)
        and all(is_callable(n, symbols) for n in site.members)
    )
    return not (is_small or is_idle)


def _is_too_much(site: Site, record: Record) -> bool:
    """A long part without a kernel may owe that to a few of its operators."""
    return record.status != FASTER and not site.layer and len(site.members) >= _LONG


def _overlapping_updates(site: Site) -> list[fx.Node]:
    """Those of an input of which the part reads another view."""
    roots = Counter(map(root, site.inputs))
    updates = [node for node in site.members if node.target is COPY and roots[root(base(node))] > 1]
    return updates if len(site.members) > 1 else []


def _loaded(entry: Entry) -> Kernel | None:
    try:
        return Kernel(entry)
    except OSError as error:
        _log.warning("hotloop: a kernel does not load (%s), so PyTorch runs its operators.", error)
        return None


def _panels(site: Site, kernel: Kernel) -> fx.Node | None:
    if not (packing := kernel.packing):
        return None
    weight = site.inputs[packing.input]
    with weight.graph.inserting_before(site.members[-1]):
        node = weight.graph.call_function(lambda tensor: packed(tensor, packing), (weight,))
    node.meta |= {CONSTANT: True, "val": packing.spec.empty("meta")}
    return node


class _Outer:
    """The graph that Python runs: programs, and whatever operators lie between them."""

    def __init__(self, module: fx.GraphModule, symbols: dict[Any, fx.Node]) -> None:
        self.module, self.symbols, self.graph = module, symbols, fx.Graph()
        self.made = {node: self.graph.node_copy(node) for node in module.graph.find_nodes(op="placeholder")}

    def value(self, node: fx.Node) -> fx.Node:
        """Views are made when they are first needed, which is after the call that replaces their base."""
        if node not in self.made:
            self.made[node] = self.graph.node_copy(node, self.value)
            self.made[node].meta = {}
        return self.made[node]

    def call(self, target: Callable[..., Any], inputs: list[fx.Node], outputs: list[fx.Node]) -> None:
        call = self.graph.call_function(target, tuple(map(self.value, inputs)))
        self.made |= {
            each: self.graph.call_function(operator.getitem, (call, n)) for n, each in enumerate(outputs)
        }

    def function(self, steps: list[Step]) -> Callable[[list[Any]], Any]:
        runs: list[Program | fx.Node] = []
        for is_native, own in groupby(steps, lambda s: isinstance(s, Launch) or is_callable(s, self.symbols)):
            together = list(own)
            runs += [Program(together, self.symbols)] if is_native else together  # type: ignore[arg-type]
        runs.append(self.module.graph.output_node())
        self._constants(
            [
                each
                for run in runs
                for each in (run.inputs if isinstance(run, Program) else run.all_input_nodes)
            ]
        )
        for run in runs:
            if isinstance(run, Program):
                self.call(run.run, run.inputs, run.outputs)
                self.made |= {each: self.value(base(each)) for each in run.updates if each.users}
            else:
                self.value(run)
        self.graph.set_codegen(_BoxedCodeGen())
        return fx.GraphModule(self.module, self.graph).forward

    def _constants(self, used: list[fx.Node]) -> None:
        wanted = (each for each in dict.fromkeys(map(origin, used)) if is_constant(each))
        if computed := [each for each in wanted if each.op != "placeholder"]:
            graph, weights = extract(computed, computed, lambda node: node.op != "placeholder")
            self.call(Constants(fx.GraphModule(torch.nn.Module(), graph).forward).get, weights, computed)
