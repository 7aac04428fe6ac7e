"""One part's kernels: which is right, which is the fastest, and whether PyTorch is faster still."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from statistics import median
from typing import Any, cast

import torch
from msgspec.structs import replace
from torch import fx

from hotloop.accelerate.builder import Built, Choice, Task
from hotloop.accelerate.graphs import root
from hotloop.accelerate.judge import Judge, copies
from hotloop.accelerate.kernel import Kernel
from hotloop.accelerate.libraries import PYTORCH, arguments, versions
from hotloop.accelerate.part import Part
from hotloop.accelerate.store import FAILED, FASTER, LIBRARY, SLOWER, Entry, Packing, Record
from hotloop.importers.fx.function import Lowered
from hotloop.measure import schedstat
from hotloop.measure.race import race_functions
from hotloop.measure.statistics import paired_speedup
from hotloop.tree.affine import constant
from hotloop.tree.layers import Product

_TURNS, _TURN_S, _RACES = 5, 0.002, 3
"""A race that noise leaves open goes on."""
_GAIN = 1.01
"""The whole interval of a searched kernel's speedup has to lie above this."""
_NEXT_OPTION = 0.6
Move = tuple[str, object]


class Contest:
    def __init__(self, part: Part, entry: Entry | None = None) -> None:
        """Raises Unsupported."""
        self.part, self.lowered = part, part.lowered
        self.judge = Judge(part, self.lowered.written)
        self.entry = entry or Entry(Record(FAILED, "it was not built"))
        self.choices: dict[str, Choice] = {}
        self.tried: set[Move] = set()
        self.rest_s = 0.0
        """What the operators beside its layer take by themselves, once that matters."""
        self._seen: set[bytes] = set()

    @property
    def has_kernel(self) -> bool:
        return LIBRARY in self.entry.files

    def task(self, move: Move | None = None) -> Task:
        choices = move and {key: each.chosen for key, each in self.choices.items()} | dict([move])
        self.tried |= {move} if move else set()
        return Task(self.lowered.fused, self.part.sizes, torch.get_num_threads(), choices)

    def moves(self) -> Iterator[tuple[float, Move]]:
        """Each with the share of the kernel's time that it touches."""
        for key, choice in self.choices.items():
            for n, option in enumerate(each for each in choice.options if each != choice.chosen):
                if (key, option) not in self.tried:
                    yield choice.weight * _NEXT_OPTION**n, (key, option)

    def consider(self, built: Built | str) -> None:
        """It takes the place of the kernel so far if it is right, and clearly faster."""
        if isinstance(built, str):
            self.entry = self.entry if self.has_kernel else Entry(Record(FAILED, built))
            return
        self.choices = self.choices or built.choices
        self._seen.add(self.entry.files.get(LIBRARY, b""))
        if built.library in self._seen:
            return
        self._seen.add(built.library)
        kernel = Kernel(entry := entry_for(self.lowered, built))
        if self.has_kernel:
            old, new = self._race(
                lambda given: [self._bound(each, given) for each in (Kernel(self.entry), kernel)], _GAIN
            )
            if paired_speedup(old, new).low <= _GAIN:
                return
        if not (
            fault := self.judge.fault(
                lambda sizes, *given: kernel.bound(given, self.lowered.outputs, sizes)()
            )
        ):
            self.entry, self.choices = entry, built.choices
            self.race()
        elif not self.has_kernel:
            self.entry = Entry(Record("wrong", fault))

    def race(self) -> None:
        """Against PyTorch. A layer's rival is the fastest library's version of it, and `rest_s`."""
        names, before = list[str](), schedstat.thread_times(os.getpid())

        def entrants(given: list[Any]) -> list[Callable[[], Any]]:
            rivals = (
                self._libraries(given) if self.part.layer else {"": partial(self.part.module.forward, *given)}
            )
            names.extend(rivals)
            return [*rivals.values(), self._bound(Kernel(self.entry), given)]

        *rivals, ours = self._race(entrants, 1.0)
        name, theirs = min(zip(names, rivals, strict=True), key=lambda each: median(each[1]))
        gain = paired_speedup([each + self.rest_s for each in theirs], ours)
        record = replace(
            self.entry.record,
            status=FASTER if gain.ratio > 1 else SLOWER,
            eager_s=median(theirs) + self.rest_s,
            kernel_s=median(ours),
            speedup=tuple(gain),
            library=name,
            busy=schedstat.was_busy(before),
        )
        self.entry = Entry(record, self.entry.files)

    def _bound(self, kernel: Kernel, given: list[Any]) -> Callable[[], Any]:
        return kernel.bound(given, self.lowered.outputs, self.part.sizes)

    def _race(
        self, entrants: Callable[[list[Any]], list[Callable[[], Any]]], margin: float
    ) -> list[list[float]]:
        """The seconds of each one's turns. It ends once it is clear whether the last wins by `margin`."""
        original = self.judge.ordinary()
        calls = entrants(given := copies(original) if self.lowered.written else original)

        def restore() -> None:
            for each in self.lowered.written:
                given[each].copy_(original[each])

        times: list[list[float]] = [[] for _ in calls]
        for _ in range(_RACES):
            for own, more in zip(times, race_functions(calls, _TURNS, _TURN_S, reset=restore), strict=True):
                own += more
            gain = paired_speedup(min(times[:-1], key=median), times[-1])
            if gain.high < margin or (gain.low > margin and (len(times[0]) > _TURNS or gain.ratio > 1.2)):
                break
        return times

    def _libraries(self, given: list[Any]) -> dict[str, Callable[[], Any]]:
        layer, run = self.part.layer, fx.Interpreter(self.part.module, garbage_collect_values=False)
        assert layer
        run.run(*given)
        inputs = layer.graph.find_nodes(op="placeholder")
        constants = [inputs[n] for n in self.part.constants]
        known = [isinstance(each, fx.Node) and root(each) in constants for each in layer.args]
        args, kwargs = run.fetch_args_kwargs_from_env(layer)
        found: dict[str, Callable[[], Any]] = {PYTORCH: partial(cast(Any, layer.target), *args, **kwargs)}
        for name, version in versions(layer.target, args, kwargs, known).items():
            with suppress(RuntimeError):  # oneDNN lacks some types on some CPUs.
                (call := partial(version.op, *arguments(version)))()
                found[name] = call
        return found


def entry_for(lowered: Lowered, built: Built) -> Entry:
    packing, fused = None, lowered.fused
    if built.width and isinstance(layer := fused.layer, Product):
        right = layer.right
        shape, strides, (offset,) = (
            [constant(each) or 0 for each in own]
            for own in ((layer.batch, *layer.steps, layer.columns), right.strides, [right.offset])
        )
        number = int((fused.tree.arrays[right.array].base or "").removeprefix("arg"))
        packing = Packing(number, offset, shape, strides, built.width, fused.dtype)
    record = Record(
        FASTER, parameters=built.parameters, scratch=built.scratch, packing=packing, written=lowered.written
    )
    return Entry(
        record, {name: text.encode() for name, text in built.files.items()} | {LIBRARY: built.library}
    )
