"""Consecutive steps of a graph, run by one call from Python."""

from array import array
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx

from hotloop.accelerate import arena
from hotloop.accelerate.calls import size
from hotloop.accelerate.encoding import Encoder, Launch, Step, makes, reads
from hotloop.accelerate.graphs import UPDATES, example, extract, is_plain_view, origin, root, used_outside
from hotloop.accelerate.runner import FAILED, UNFIT, runner
from hotloop.accelerate.symbols import function
from hotloop.importers.fx.sizes import LEAST

_REMEMBERED = 16


class _Instance(NamedTuple):
    """At one value of each symbol."""

    words: np.ndarray
    address: int
    arena_bytes: int
    outputs: list[tuple[Any, Any, torch.dtype]]


class Program:
    def __init__(self, steps: Sequence[Step], symbols: dict[Any, fx.Node]) -> None:
        self._members = [
            node for step in steps for node in ([step] if isinstance(step, fx.Node) else step.site.members)
        ]
        members, made = set(self._members), dict.fromkeys(each for step in steps for each in makes(step))
        self.outputs = used_outside(made, members)
        tensors = [
            each for each in dict.fromkeys(each for step in steps for each in reads(step)) if each not in made
        ]
        self._graph, self._taken = extract(
            self._members,
            self.outputs,
            lambda node: node in members or is_plain_view(node) or root(node) in members,
        )
        self.inputs = [*dict.fromkeys((*tensors, *symbols.values(), *self._taken))]
        """The tensors come first, and then the symbols."""
        self._counts = len(tensors), len(tensors) + len(symbols)
        self.updates = [node for node in self._members if node.target in UPDATES]
        self._written = sorted(
            {tensors.index(origin(node)) for node in self.updates if origin(node) in tensors}
        )
        in_kernels = {
            each for step in steps if isinstance(step, Launch) for each in step.site.symbols.values()
        }
        self._bounded = [n for n, each in enumerate(symbols) if each in in_kernels]
        self._kernels = [step.kernel for step in steps if isinstance(step, Launch)]
        self._run, self._at = runner(), lru_cache(_REMEMBERED)(self._instance)
        self._encode(Encoder(steps, tensors, self.outputs), list(symbols))

    def _encode(self, encoder: Encoder, symbols: list[Any]) -> None:
        open_words = {n: word for n, word in enumerate(encoder.words) if isinstance(word, str)}
        texts = {text: n for n, text in enumerate(dict.fromkeys(open_words.values()))}
        self._words = np.array([0 if isinstance(word, str) else word for word in encoder.words], np.int64)
        self._open = (
            np.array(list(open_words), int),
            np.array([texts[each] for each in open_words.values()], int),
        )
        self._dtypes = [example(each).dtype for each in self.outputs]

        def listed(sizes: Any) -> str:
            return f"({''.join(f'{each}, ' for each in sizes)})"

        layouts = (
            "((0,), (1,))"
            if node in encoder.adopted
            else listed(listed(map(size, own)) for own in (example(node).shape, example(node).stride()))
            for node in self.outputs
        )
        self._sizes = function(
            symbols, [*encoder.pools.lines(), f"return {listed(texts)}, end, {listed(layouts)}"]
        )

    def _instance(self, values: tuple[int, ...]) -> _Instance | None:
        if any(values[n] < LEAST for n in self._bounded):
            return None
        sizes, arena_bytes, layouts = self._sizes(*values)
        words = self._words.copy()
        words[self._open[0]] = np.array(sizes, np.int64)[self._open[1]]
        outputs = [(*own, dtype) for own, dtype in zip(layouts, self._dtypes, strict=True)]
        return _Instance(words, words.ctypes.data, arena_bytes, outputs)

    def run(self, *inputs: Any) -> Sequence[Tensor]:
        tensors = inputs[: self._counts[0]]
        instance = self._at(inputs[self._counts[0] : self._counts[1]])
        if instance is None or any(map(Tensor.is_neg, tensors)):
            return self._eagerly(inputs)
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for shape, strides, dtype in instance.outputs
        ]
        given = array("Q", [each._cdata for each in (*tensors, *outputs)])
        memory = arena.borrow(instance.arena_bytes)
        try:
            status = self._run(instance.address, given.buffer_info()[0], memory[1], instance.arena_bytes)
        except SystemError:  # An operator has failed under a dispatch mode, which left its exception set.
            status = FAILED
        arena.give_back(memory)
        if status == UNFIT:
            return self._eagerly(inputs)
        if self._written:
            torch.autograd.graph.increment_version([tensors[n] for n in self._written])
        if status == FAILED:
            self._eagerly([x.clone() if n in self._written else x for n, x in enumerate(inputs)])
            raise RuntimeError(
                "A step of hotloop's failed, perhaps for lack of memory, though PyTorch's does not."
            )
        return outputs

    @cached_property
    def _module(self) -> fx.GraphModule:
        return fx.GraphModule(torch.nn.Module(), self._graph)

    def _eagerly(self, inputs: Sequence[Any]) -> Sequence[Tensor]:
        """Also after a failure, so that the error is PyTorch's own."""
        given = dict(zip(self.inputs, inputs, strict=True))
        return self._module.forward(*map(given.get, self._taken))
