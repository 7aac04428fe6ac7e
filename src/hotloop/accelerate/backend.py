"""`torch.compile(model, backend="hotloop")`."""

import logging
import math
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch.fx.graph import _BoxedCodeGen
from torch.utils._python_dispatch import _disable_current_modes

from hotloop.accelerate.cut import could_save
from hotloop.accelerate.fma import DECOMPOSITIONS, restore_operators
from hotloop.accelerate.graphs import with_sites
from hotloop.accelerate.kernel import Kernel
from hotloop.accelerate.overlap import PLAIN, guarded
from hotloop.accelerate.part import Part
from hotloop.accelerate.partition import partition
from hotloop.accelerate.store import FASTER, Entry, recall
from hotloop.accelerate.summary import describe
from hotloop.accelerate.tuning import tune_parts
from hotloop.importers.fx.spec import Spec
from hotloop.support.errors import HotloopError
from hotloop.support.progress import Progress

_log = logging.getLogger(__name__)
_MAX_SIGNATURES = 256
_SEARCHING = {"forward": 0.25, "other": 0.5}
"""The share of the remaining budget after which a graph stops searching, since more graphs may follow."""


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
    progress: Progress = field(default_factory=Progress, init=False, repr=False)
    spent: float = 0.0
    entries: dict[str, tuple[Part, Entry]] = field(default_factory=dict)
    """What became of each part, by its listing."""

    @classmethod
    def configured(cls, options: Mapping[str, Any]) -> "Compiler":
        if unknown := [name for name in options if name not in ("budget", "verbose")]:
            raise HotloopError(
                f"The backend hotloop has no option {unknown[0]!r}. It takes budget and verbose."
            )
        if not (
            isinstance(budget := options.get("budget", cls.budget), Real) and 0 <= float(budget) < math.inf
        ):
            raise HotloopError(f"The budget is {budget!r}. Give seconds, or 0 to use only cached kernels.")
        return cls(float(budget), bool(options.get("verbose")))

    def __call__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        attempt = torch._guards.CompileContext.current_compile_id()
        # PyTorch makes sizes symbolic when it has seen a second shape.
        other_shapes = bool(attempt and attempt.frame_compile_id) and any(
            isinstance(x, torch.SymInt) for x in inputs
        )

        updated: list[bool] = []

        def compiled(kind: str, graph: fx.GraphModule, _: Any) -> Any:
            return _Graph(self, graph, None if other_shapes else _SEARCHING[kind])

        def forward(kind: str, graph: fx.GraphModule, examples: Any) -> Any:
            known: Any = torch._guards.TracingContext.get().fw_metadata
            updated[:] = (each.mutates_data for each in known.input_info)
            return compiled(kind, graph, examples)

        restore_operators(module)
        function = aot_autograd(
            fw_compiler=partial(forward, "forward"),
            bw_compiler=partial(compiled, "other"),
            inference_compiler=partial(forward, "other"),
            partition_fn=partition,
            decompositions=DECOMPOSITIONS,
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

    def kernel(self, part: Part, entry: Entry | None) -> Callable[..., Any]:
        if entry and self.entries.setdefault(part.listing(), (part, entry))[0] is part and self.verbose:
            self.progress.say(f"hotloop: {describe(part, entry.record)}")
        if entry and entry.record.status == FASTER:
            try:
                return Kernel(part, entry)
            except OSError as error:
                _log.warning(
                    "hotloop: the kernel for %s does not load (%s), so PyTorch runs it.", part.name, error
                )
        return part.module.forward


class _Graph:
    """The first call runs PyTorch's operators, which shows their shapes and times, and then tunes."""

    def __init__(self, compiler: Compiler, module: fx.GraphModule, searching: float | None) -> None:
        self.compiler, self.module, self.searching = compiler, module, searching
        self._boxed_call = (
            True  # Inputs come as a list to empty, so that each can be freed after its last use.
        )
        self.run: Callable[[list[Any]], Any] | None = None
        self.first = threading.Lock()
        self.wanted: dict[str, list[tuple[_Site, Any, Part, float]]] | None = None

    def __call__(self, inputs: list[Any]) -> Any:
        if self.run:
            return self.run(inputs)
        if not self.first.acquire(blocking=False):  # Another thread is in the first call.
            return self.module.forward(*inputs)
        try:
            return (self.run or self._first_call)(inputs)
        finally:
            self.first.release()

    def _first_call(self, inputs: list[Any]) -> Any:
        begin, compiler = time.monotonic(), self.compiler
        module = with_sites(self.module, lambda group: _Site(self, group).run)
        module.graph.set_codegen(_BoxedCodeGen())
        module.recompile()
        wanted = self.wanted = defaultdict(list) if self.searching and compiler.budget else None
        try:
            results = module.forward(inputs)
        finally:
            self.wanted, self.run = None, module.forward
        if wanted and self.searching:
            self._tune(
                list(wanted.values()),
                compiler.budget - compiler.spent - (time.monotonic() - begin),
                self.searching,
            )
        compiler.spent += time.monotonic() - begin
        return results

    def _tune(
        self, wanted: list[list[tuple["_Site", Any, Part, float]]], seconds: float, searching: float
    ) -> None:
        weights = {uses[0][2]: len(uses) * min(use[3] for use in uses) + 1e-9 for uses in wanted}
        try:
            entries = tune_parts(weights, seconds, self.compiler.budget, searching)
        except (
            HotloopError,
            OSError,
            MemoryError,
            RuntimeError,
        ) as error:  # The last is PyTorch's allocator's.
            _log.warning("hotloop cannot tune, so PyTorch runs the model: %s", error)
            return
        for uses, (part, entry) in zip(wanted, ((part, entries[part]) for part in weights), strict=True):
            call = self.compiler.kernel(part, entry)
            for site, signature, _, _ in uses:
                site.calls[signature] = call


class _Site:
    """One group in a graph. A kernel is called only on tensors exactly like those that it was built for."""

    def __init__(self, graph: _Graph, module: fx.GraphModule) -> None:
        self.graph, self.module = graph, module
        self.calls: dict[Any, Callable[..., Any]] = {}

    def run(self, *inputs: Any) -> Any:
        signature = (
            torch.get_num_threads(),
            *[
                (x.shape, x.stride(), x.dtype, x.is_cpu, x.is_neg())
                if type(x) in PLAIN
                else (type(x), repr(_number(x)))  # As a number, -0.0 would pass for 0.0.
                for x in inputs
            ],
        )
        return (self.calls.get(signature) or self._first_call(signature, inputs))(*inputs)

    def _first_call(self, signature: Any, inputs: Sequence[Any]) -> Callable[..., Any]:
        eager, graph = self.module.forward, self.graph
        plain = all(
            x.is_cpu and not x.is_neg() if type(x) in PLAIN else _number(x) is not None for x in inputs
        )
        if len(self.calls) >= _MAX_SIGNATURES:
            return eager
        self.calls[signature] = eager
        if (
            not plain
            or (
                part := Part(self.module, tuple(Spec.of(x) if type(x) in PLAIN else x for x in inputs))
            ).is_small
        ):
            return eager
        entry, wanted = recall(part, graph.compiler.budget), graph.wanted
        if wanted is None or (entry and not entry.record.busy):
            self.calls[signature] = graph.compiler.kernel(part, entry)
            return self.calls[signature]

        def timed(*given: Any) -> Any:
            with _disable_current_modes():
                begin = time.perf_counter()
                results = eager(*given)
                seconds = time.perf_counter() - begin
            moved = part.input_bytes + sum(each.nbytes for each in results if isinstance(each, Tensor))
            wanted[part.listing()].append(
                (self, signature, part, could_save(seconds, moved, torch.get_num_threads()))
            )
            return results

        return timed


def _number(value: Any) -> Any:
    return value if type(value) in (int, float, bool) else None
