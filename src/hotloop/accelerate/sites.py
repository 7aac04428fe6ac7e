"""Cuts a graph into parts, and the operators between them."""

import json
import operator
from collections.abc import Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from hotloop.accelerate import identity
from hotloop.accelerate.cut import Access, cut
from hotloop.accelerate.freezing import is_constant
from hotloop.accelerate.graphs import (
    COPY,
    UPDATES,
    base,
    example,
    extract,
    is_operator,
    is_plain,
    is_plain_view,
    keeps_storage,
    mutates,
    results,
    root,
    used_outside,
)
from hotloop.accelerate.part import Part, Use
from hotloop.accelerate.store import KERNELS
from hotloop.accelerate.symbols import SIZE, symbols_in
from hotloop.importers.fx.layers import LAYERS
from hotloop.importers.fx.sizes import LEAST, Unsupported, size_of
from hotloop.importers.fx.spec import Spec
from hotloop.support.cache import key


@dataclass(eq=False)
class Site:
    """A part's place in a graph."""

    part: Part
    members: list[fx.Node]
    inputs: list[fx.Node]
    outputs: list[fx.Node]
    symbols: dict[str, Any]
    """The graph's, by their names in the part."""

    @property
    def layer(self) -> fx.Node | None:
        return next((node for node in self.members if node.target in LAYERS), None)


class Cutter:
    def __init__(self, graph: fx.Graph, symbols: Collection[Any]) -> None:
        """`symbols` are those whose values the inputs give."""
        self.graph, self.symbols = graph, set(symbols)
        uses = {node: use for node in graph.nodes if (use := self._use(node))}
        supported = _supported({use.key: use for use in uses.values()})
        self.fusable = {node for node, use in uses.items() if use.key in supported}
        self.starts: set[fx.Node] = set()

    def halve(self, site: Site) -> bool:
        """From now on, a part starts in its middle. False if there is no such place."""
        inside = set(site.members)
        joined = [n for n in site.members if not inside.isdisjoint(map(root, n.all_input_nodes))]
        if places := [node for node in joined if node not in self.starts]:
            self.starts.add(places[len(places) // 2])
        return bool(places)

    def steps(self) -> list[Site | fx.Node]:
        """In an order in which they can run. Views, sizes and constants are made when they are needed."""
        nodes = [node for node in self.graph.nodes if is_step(node)]
        groups = [[nodes[n] for n in group] for group in cut(map(self._access, nodes))]
        ends, inside = {group[-1]: group for group in groups}, {node for group in groups for node in group}
        return [
            self._site(ends[node]) if node in ends else node
            for node in nodes
            if node in ends or node not in inside
        ]

    def _access(self, node: fx.Node) -> Access:
        reads = set[Hashable]().union(*map(_memory, node.all_input_nodes))
        changed = _memory(base(node)) if node.target in UPDATES else reads if mutates(node) else set()
        return Access(
            node in self.fusable, reads, {node} | changed, node.target in LAYERS, node in self.starts
        )

    def _use(self, node: fx.Node) -> Use | None:
        if not (is_step(node) and is_operator(node) and example(node) is not None) or keeps_storage(node):
            return None
        if mutates(node) and not (node.target is COPY and root(base(node)).op == "placeholder"):
            return None
        made = {each: example(each) for each in results(node) or [node]}
        names: dict[Any, str] = {}
        with suppress(Unsupported):
            args, kwargs = fx.node.map_arg(
                (node.args, node.kwargs), lambda each: _described(example(each), names)
            )
            if all(
                isinstance(_described(each, names), Spec) for each in made.values()
            ) and self.symbols >= set(names):
                wanted = None if node in made else sorted({each.args[1] for each in made})  # type: ignore[type-var]
                hints = _hints([*map(example, node.all_input_nodes)])
                return Use(node.target, args, kwargs, {names[s]: hints[s] for s in names}, wanted)  # type: ignore[arg-type]
        return None

    def _site(self, members: list[fx.Node]) -> Site:
        inside, names = set(members), dict[Any, str]()
        outputs = used_outside((each for member in members for each in results(member)), inside)
        graph, inputs = extract(members, outputs, lambda node: root(node) in inside)
        given, returned = (
            tuple(_described(example(each), names) for each in own) for own in (inputs, outputs)
        )
        has_layer = any(node.target in LAYERS for node in members)
        constants = tuple(n for n, node in enumerate(inputs) if has_layer and is_constant(node))
        hints = _hints([*map(example, inputs)])
        others = [node for node in members if node.target not in LAYERS]
        rest = (lambda: self._site(others).part) if has_layer and others else None
        part = Part(
            graph, given, returned, {name: hints[each] for each, name in names.items()}, constants, rest
        )
        return Site(part, members, inputs, outputs, {name: each for each, name in names.items()})


def is_step(node: fx.Node) -> bool:
    if node.op in ("placeholder", "get_attr", "output") or SIZE in node.meta or is_constant(node):
        return False
    is_result = node.target is operator.getitem and is_operator(base(node))
    return not (is_plain_view(node) or is_result)


def _hints(values: list[Any]) -> dict[Any, int]:
    """The value of each symbol in the call that was traced."""
    sizes = (n for x in values for n in ((*x.shape, *x.stride()) if is_plain(x) else [x]))
    return {
        each: max(int(size.node.shape_env.backed_var_to_val[each]), LEAST)
        for size in sizes
        if isinstance(size, torch.SymInt)
        for each in symbols_in(size)
    }


def _memory(node: fx.Node) -> set[Hashable]:
    made = root(node)
    return {made} | (_memory(base(made)) if mutates(made) and made.all_input_nodes else set())


def _described(value: Any, names: dict[Any, str]) -> Any:
    if isinstance(value, torch.SymInt):
        return size_of(value, names)
    if not is_plain(value):
        raise Unsupported("not a size or a dense tensor on the CPU")
    return Spec.of(value, names)


def _supported(uses: dict[str, Use]) -> set[str]:
    """Finding out takes seconds for a large graph, so the answer is kept."""
    name = f"{key(identity.software_and_cpu(), torch.get_default_dtype(), list(uses))}.json"
    if (text := KERNELS.read(name)) is None:
        KERNELS.write(name, text := json.dumps([use.is_supported for use in uses.values()]).encode())
    return {each for each, is_supported in zip(uses, json.loads(text), strict=True) if is_supported}
