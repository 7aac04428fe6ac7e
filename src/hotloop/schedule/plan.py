"""From a few choices to a whole schedule: the passes, in order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random

from hotloop.schedule.draft import Decision, Draft, Target
from hotloop.schedule.passes.branches import remove_branches
from hotloop.schedule.passes.contractions import pack_contractions
from hotloop.schedule.passes.edges import split_edges
from hotloop.schedule.passes.fusion import fuse_loops
from hotloop.schedule.passes.layouts import choose_layouts
from hotloop.schedule.passes.libraries import choose_products, open_calls
from hotloop.schedule.passes.memory import use_memory_well
from hotloop.schedule.passes.normalize import normalize
from hotloop.schedule.passes.order import order_loops
from hotloop.schedule.passes.registers import fill_registers
from hotloop.schedule.passes.sizes import specialize_sizes
from hotloop.schedule.passes.sweeps import slide_sweeps
from hotloop.schedule.passes.taps import unroll_taps
from hotloop.schedule.passes.threads import balance_threads, use_threads
from hotloop.schedule.passes.time_loops import tile_time_loops
from hotloop.schedule.passes.vectors import use_vectors
from hotloop.schedule.space import Candidate

PASSES: tuple[Callable[[Draft], None], ...] = (
    normalize,
    open_calls,
    choose_products,
    fuse_loops,
    pack_contractions,
    unroll_taps,
    order_loops,
    choose_layouts,
    remove_branches,
    tile_time_loops,
    slide_sweeps,
    use_threads,
    use_vectors,
    split_edges,
    fill_registers,
    use_memory_well,
    balance_threads,
    specialize_sizes,
)


@dataclass(frozen=True)
class Plan:
    candidate: Candidate
    decisions: Mapping[str, Decision]


class Planner:
    """Runs the passes, and reuses the result of a pass whose input and choices it has seen."""

    def __init__(self, start: Candidate, target: Target) -> None:
        self.start, self.target = start, target
        self._seen: dict[tuple[int, Candidate], list[tuple[Mapping[str, object], Draft]]] = {}

    def plan(self, choices: Mapping[str, object], rng: Random | None = None) -> Plan:
        candidate = self.start
        decisions: dict[str, Decision] = {}
        for number, run in enumerate(PASSES):
            earlier = self._seen.setdefault((number, candidate), [])
            fitting = (
                d for old, d in earlier if all(old.get(key) == choices.get(key) for key in d.decisions)
            )
            if (rng and number) or (draft := next(fitting, None)) is None:
                draft = Draft(candidate, self.target, choices, rng)
                run(draft)
                if not (rng and draft.decisions):
                    earlier.append((choices, draft))
            candidate = draft.candidate
            decisions |= draft.decisions
        return Plan(candidate, decisions)
