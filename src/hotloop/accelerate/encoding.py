"""Consecutive steps of a graph as words for the runner, with a place for each tensor."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from hotloop.accelerate import calls
from hotloop.accelerate.arena import Pool, Pools
from hotloop.accelerate.calls import Words, layout, size
from hotloop.accelerate.graphs import example, origin, results
from hotloop.accelerate.kernel import Kernel
from hotloop.accelerate.libraries import OPAQUE
from hotloop.accelerate.runner import Word
from hotloop.accelerate.sites import Site
from hotloop.accelerate.symbols import expression
from hotloop.importers.fx.sizes import value_at
from hotloop.importers.fx.spec import Spec


class Launch(NamedTuple):
    """A kernel at its site."""

    site: Site
    kernel: Kernel
    packed: fx.Node | None = None


Step = Launch | fx.Node


def reads(step: Step) -> list[fx.Node]:
    """The tensors that it takes."""
    nodes = step.all_input_nodes if isinstance(step, fx.Node) else [*step.site.inputs, step.packed]
    return [origin(each) for each in nodes if each and not isinstance(example(each), torch.SymInt)]


def makes(step: Step) -> list[fx.Node]:
    return results(step) if isinstance(step, fx.Node) else step.site.outputs


class Encoder:
    """The first slots are those of `inputs` and of `outputs`, which Python hands over."""

    def __init__(self, steps: Sequence[Step], inputs: Sequence[fx.Node], outputs: Sequence[fx.Node]) -> None:
        self.pools, self.words, self._depth = Pools(), Words(), 0
        self.adopted = {each for step in steps if isinstance(step, fx.Node) for each in makes(step)} & set(
            outputs
        )
        """These outputs are handed over empty, and take the memory of an operator's result."""
        self._given = {node: n for n, node in enumerate((*inputs, *outputs))}
        self._slots = {node: n for node, n in self._given.items() if node not in self.adopted}
        self._count, self._homes = len(self._given), dict[fx.Node, Pool]()
        for node, slot in self._slots.items():
            self.words += [] if OPAQUE in node.meta else [Word.GIVEN, slot, *layout(example(node))]
        for launch in (each for each in steps if isinstance(each, Launch)):
            self._keep_apart(launch, set(inputs))
        last = {node: n for n, step in enumerate(steps) for node in (*makes(step), *reads(step))}
        for n, step in enumerate(steps):
            self._launch(step) if isinstance(step, Launch) else self._call(step)
            for node in dict.fromkeys((*reads(step), *makes(step))):
                if last[node] == n and node in self._homes:
                    self.pools.give_back(self._homes[node])
                elif last[node] == n and self._slots[node] >= len(self._given):
                    self.words += [Word.FREE, self._slots[node]]
        self.words = [self._count + 1, self._depth + 2, *self.words, Word.END]

    def _new_slot(self) -> int:
        self._count += 1
        return self._count - 1

    def _place(self, node: fx.Node, unit: int = 1) -> Words:
        """The slot, and the offset in elements times `unit`."""
        if (whole := origin(node)) is node:
            return [self._slots[node], 0]
        own, first = (example(each).storage_offset() for each in (node, whole))
        is_fixed = isinstance(own, int) and isinstance(first, int)
        return [
            self._slots[whole],
            size(((own - first) if is_fixed else expression(own) - expression(first)) * unit),
        ]

    def _bytes(self, site: Site, spec: Spec) -> int | str:
        return size(value_at(spec.span * spec.torch_dtype.itemsize, site.symbols))

    def _keep_apart(self, step: Launch, inputs: set[fx.Node]) -> None:
        site = step.site
        spans = {
            n: [*self._place(node, example(node).itemsize), self._bytes(site, spec)]
            for n, (node, spec) in enumerate(zip(site.inputs, site.part.inputs, strict=True))
            if step.kernel.written and isinstance(spec, Spec) and origin(node) in inputs
        }
        for n in step.kernel.written:
            for other in spans.keys() - {n}:
                self.words += [Word.APART, *spans[n], *spans[other]]

    def _allocated(self, count: int | str, typical: int) -> tuple[int, Pool]:
        slot, pool = self._new_slot(), self.pools.take(count, typical)
        self.words += [Word.PLACE, slot, pool.name]
        return slot, pool

    def _launch(self, step: Launch) -> None:
        site, kernel = step.site, step.kernel
        for node, spec in zip(site.outputs, site.part.outputs or (), strict=True):
            if node not in self._slots:
                typical = spec.at(site.part.sizes).bytes
                self._slots[node], self._homes[node] = self._allocated(self._bytes(site, spec), typical)
        sizes = kernel.scratch_at(site.part.sizes)
        scratch = {
            name: self._allocated(_renamed(text, site.symbols), sizes[name])
            for name, text in kernel.scratch.items()
        }
        nodes = kernel.named(site.inputs, site.outputs, step.packed)
        self.words += [Word.KERNEL, kernel.address, len(kernel.parameters)]
        for name in kernel.parameters:
            if name in nodes:
                self.words += self._place(nodes[name], example(nodes[name]).itemsize)
            else:
                self.words += [scratch[name][0], 0] if name in scratch else [-1, str(site.symbols[name])]
        for _, pool in scratch.values():
            self.pools.give_back(pool)

    def _tensor(self, node: fx.Node) -> Words:
        if OPAQUE in node.meta:
            return [Word.WHOLE, self._slots[node]]
        return [Word.TENSOR, *self._place(node), *layout(example(node))]

    def _call(self, node: fx.Node) -> None:
        self.words += (words := calls.call(node, self._tensor))
        self._depth = max(self._depth, len(words))  # No call has more values on the stack than it has words.
        made = {0 if each is node else each.args[1]: each for each in results(node)}
        for number in reversed(range(len(node.target._schema.returns))):  # type: ignore[union-attr]
            if result := made.get(number):
                self._slots[result] = self._new_slot()
                self.words += [Word.KEEP, self._slots[result], *layout(example(result))]
            else:
                self.words.append(Word.DROP)
        for result in (each for each in made.values() if each in self.adopted):
            self.words += [Word.WHOLE, self._given[result], Word.WHOLE, self._slots[result]]
            self.words += [Word.CALL, calls.text("aten::set_"), calls.text("source_Tensor"), 1, Word.DROP]


def _renamed(text: str, symbols: Mapping[str, Any]) -> str:
    return re.sub(r"\bs\d+\b", lambda name: str(symbols[name[0]]), text)
