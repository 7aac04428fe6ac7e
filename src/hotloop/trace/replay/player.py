"""One rank's replay."""

import re
import time
from collections.abc import Callable
from typing import Any

import psutil
import torch
import torch.distributed as dist

from hotloop.measure.memory import limit_growth
from hotloop.programs.pyfile import describe
from hotloop.trace.et.graph import COMMUNICATION, UNKNOWN
from hotloop.trace.replay.calls import Call, Ref, Skipped, made_up, rebuild, refs
from hotloop.trace.replay.plan import Item, Plan, Played
from hotloop.trace.replay.transfers import make_groups, starter

_ROOTS = re.compile(r"aten::(_foreach_)?(r?sqrt|log|pow)(_|\.|$)")
"""These are slow on negative numbers."""


class Player:
    """Results feed the later operators, and are freed after their last use, as they were in the model."""

    def __init__(self, plan: Plan) -> None:
        self.items, groups = plan.items, make_groups(plan.groups)
        self.skipped: dict[int, str] = {}
        self._calls: dict[Item, Call] = {}
        self._starters: dict[Item, Callable[[], Any]] = {}
        self._constants: dict[Ref, torch.Tensor] = {}
        self._live: dict[Ref, torch.Tensor] = {}
        for item in plan.items:
            if item.node.type not in COMMUNICATION:
                try:
                    self._calls[item] = rebuild(item.node)
                except Skipped as reason:
                    self.skipped[item.node.id] = str(reason)
            elif item.node.transfer == UNKNOWN:
                self.skipped[item.node.id] = "its kind is unknown"
            elif item.size < 0:
                self.skipped[item.node.id] = "its partners are not replayed"
            else:
                self._starters[item] = starter(item, groups[item.node.group], plan.groups[item.node.group])
        roots = (call for call in self._calls.values() if _ROOTS.match(call.op.name()))
        self._positive = {ref for call in roots for ref in refs(call.args[:1])}
        self._dead: dict[Item, set[Ref]] = {}
        needed: set[Ref] = set()
        for item, call in reversed(self._calls.items()):
            used, made = set(refs([*call.args, *call.kwargs.values()])), set(refs(call.results))
            self._dead[item] = (used | made) - needed
            needed = (needed - made) | used

    def play(self) -> tuple[dict[int, float], float]:
        """Each operator's microseconds, and those of the whole."""
        times, running = {}, dict[int, Any]()
        dist.barrier()
        begin = time.perf_counter()
        for item in self.items:
            for each in item.awaits:
                running.pop(each).wait()
            if item in self._starters:
                running[item.node.id] = self._starters[item]()
            elif item.node.id not in self.skipped:
                try:
                    times[item.node.id] = self._call(self._calls[item])
                except Exception as error:
                    self.skipped[item.node.id] = f"it raises {describe(error)[:120]}"
                for ref in self._dead[item]:
                    self._live.pop(ref, None)
        for work in running.values():
            work.wait()
        return times, 1e6 * (time.perf_counter() - begin)

    def _call(self, call: Call) -> float:
        args, kwargs = (
            self._filled(call.args),
            {name: self._filled(each) for name, each in call.kwargs.items()},
        )
        if call.differentiated:
            args[0] = args[0].detach().requires_grad_()
        with torch.set_grad_enabled(call.differentiated):
            begin = time.perf_counter()
            result = call.op(*args, **kwargs)
            micros = 1e6 * (time.perf_counter() - begin)
        # What fills an empty tensor may not be recorded, and stray integers would be wild indices.
        if "empty" in call.op.name() and not result.is_floating_point():
            result.zero_()
        self._keep(call.results, result if isinstance(result, tuple) else (result,))
        return micros

    def _filled(self, value: Any) -> Any:
        if not isinstance(value, Ref):
            return [self._filled(each) for each in value] if isinstance(value, list) else value
        for known in (self._live, self._constants):
            # An operator may have changed its shape in place.
            if (tensor := known.get(value)) is not None and tensor.shape == value.shape:
                return tensor
        tensor = self._constants[value] = made_up(value, value in self._positive)
        return tensor

    def _keep(self, recorded: Any, result: Any) -> None:
        if isinstance(recorded, Ref):
            if isinstance(result, torch.Tensor) and result.dtype == getattr(torch, recorded.dtype):
                self._live[recorded] = result.detach()
        elif isinstance(recorded, list) and isinstance(result, tuple | list):
            for pair in zip(recorded, result, strict=False):
                self._keep(*pair)


def play(plan: Plan) -> Played:
    limit_growth(int(0.8 * psutil.virtual_memory().available / dist.get_world_size()) >> 20)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # Made-up values must not be slower than real ones.
    with torch.no_grad():
        player = Player(plan)
        player.play()
        player.play()
        runs = [player.play() for _ in range(plan.repeats)]
    return Played([times for times, _ in runs], [whole for _, whole in runs], player.skipped)
