"""`torch.compile(model, backend="hotloop")`."""

import copy
import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from hotloop.accelerate import fma, losses, precision
from hotloop.accelerate.assembly import assemble
from hotloop.accelerate.freezing import freeze
from hotloop.accelerate.layouts import put_channels_last
from hotloop.accelerate.overlap import guarded
from hotloop.accelerate.part import Part, counted
from hotloop.accelerate.partition import partition
from hotloop.accelerate.store import Entry
from hotloop.accelerate.summary import describe
from hotloop.accelerate.tuning import tune_parts, unwatched
from hotloop.accelerate.updates import update_in_place
from hotloop.support.errors import HotloopError
from hotloop.support.progress import Progress
from hotloop.support.results import brief

_log = logging.getLogger(__name__)
_SEARCHING = {"forward": 0.25, "other": 0.5}
"""The share of the remaining budget that a graph's searches get, since more graphs may follow."""


def backend(module: fx.GraphModule, inputs: Sequence[Any], options: Any = None, mode: Any = None) -> Any:
    """The entry point. PyTorch calls it for every graph, and all graphs of a model share one budget."""
    if mode:
        raise HotloopError(f"The backend hotloop has no mode {mode!r}. Give options={{'budget': SECONDS}}.")
    # Only the object that makes this call tells one `torch.compile` from another.
    caller = sys._getframe(1).f_locals.get("self")
    if not isinstance(caller, torch._TorchCompileWrapper):
        return Compiler.configured(options or {})(module, inputs)
    if "hotloop" not in vars(caller):
        vars(caller)["hotloop"] = Compiler.configured(options or {})
    return vars(caller)["hotloop"](module, inputs)


@dataclass(eq=False)
class Compiler:
    budget: float = 60.0
    verbose: bool = False
    freeze: bool = False
    progress: Progress = field(default_factory=Progress, init=False, repr=False)
    spent: float = 0.0
    entries: dict[str, tuple[Part, Entry]] = field(default_factory=dict)
    """What became of each part, by its listing."""

    @classmethod
    def configured(cls, options: Mapping[str, Any]) -> "Compiler":
        if unknown := [name for name in options if name not in ("budget", "freeze", "verbose")]:
            raise HotloopError(
                f"The backend hotloop has no option {unknown[0]!r}. It takes budget, freeze and verbose."
            )
        if not (
            isinstance(budget := options.get("budget", cls.budget), Real) and 0 <= float(budget) < math.inf
        ):
            raise HotloopError(f"The budget is {budget!r}. Give seconds, or 0 for no search.")
        for name in (name for name in ("verbose", "freeze") if options.get(name, False) not in (True, False)):
            raise HotloopError(f"The option {name} is {options[name]!r}. Give True or False.")
        return cls(float(budget), bool(options.get("verbose")), bool(options.get("freeze")))

    def __call__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        updated: list[bool] = []

        def forward(graph: fx.GraphModule, _: Any, is_inference: bool = False) -> Any:
            known: Any = torch._guards.TracingContext.get().fw_metadata
            updated[:] = (each.mutates_data for each in known.input_info)
            if not is_inference:
                return _Graph(self, graph, graph, _SEARCHING["forward"])
            own = _copy(graph)
            if self.freeze:
                freeze(own.graph, [n for n in known.static_input_indices if not updated[n]])
            put_channels_last(own.graph)
            update_in_place(own.graph)
            return _Graph(self, graph, own, _SEARCHING["other"])

        fma.restore_operators(module)
        function = aot_autograd(
            fw_compiler=forward,
            bw_compiler=lambda graph, _: _Graph(self, graph, graph, _SEARCHING["other"]),
            inference_compiler=partial(forward, is_inference=True),
            partition_fn=partition,
            decompositions=fma.DECOMPOSITIONS | losses.DECOMPOSITIONS | precision.DECOMPOSITIONS,
            keep_inference_input_mutations=True,
        )(module, inputs)
        if not any(updated):
            return function
        # The graph takes the module's own tensors first. It takes fewer where PyTorch has merged inputs
        # that overlap, and is then only right for inputs that overlap in the same way.
        own = len([*module.parameters(), *module.buffers()])
        if len(updated) != own + len(inputs):
            return module.forward
        return guarded(function, module.forward, {n for n, each in enumerate(updated[own:]) if each})

    def tune(self, counts: Mapping[Part, float], share: float) -> dict[Part, Entry]:
        begin = time.monotonic()
        entries = tune_parts(counts, share * (self.budget - self.spent), self.budget)
        self.spent += time.monotonic() - begin
        for part, entry in entries.items():
            if self.entries.setdefault(part.identity, (part, entry))[0] is part and self.verbose:
                self.progress.say(f"hotloop: {describe(part, entry.record)}")
        return entries

    def note_unsupported(self, names: Mapping[str, int]) -> None:
        """How often a graph has each operator that no part can hold."""
        if names and self.verbose:
            self.progress.say(f"hotloop: left to PyTorch, at these types and sizes: {counted(names)}")


def _copy(module: fx.GraphModule) -> fx.GraphModule:
    return fx.GraphModule(module, copy.deepcopy(module.graph))


class _Graph:
    """Its first call builds it."""

    def __init__(
        self, compiler: Compiler, eager: fx.GraphModule, own: fx.GraphModule, searching: float
    ) -> None:
        self.compiler, self.eager, self.own, self.searching = compiler, eager, own, searching
        self._boxed_call = (
            True  # Inputs come as a list to empty, so that each can be freed after its last use.
        )
        self.run: Callable[[list[Any]], Any] | None = None
        self.first = threading.Lock()

    def __call__(self, inputs: list[Any]) -> Any:
        if self.run is None and self.first.acquire(blocking=False):
            try:
                self.run = self.run or self._built()
            finally:
                self.first.release()
        # Without one, another thread is building it.
        return self.run(inputs) if self.run else self.eager.forward(*inputs)

    def _built(self) -> Callable[[list[Any]], Any]:
        try:
            with unwatched():
                tune = partial(self.compiler.tune, share=self.searching)
                return assemble(_copy(self.own), tune, self.compiler.note_unsupported)
        except Exception as error:  # A model that PyTorch can run must not fail here.
            cause = error if isinstance(error, HotloopError) else brief(error)
            _log.warning("hotloop cannot build kernels, so PyTorch runs the model: %s", cause)
            return lambda inputs: self.eager.forward(*inputs)
