"""The schedule of a first call, for which there is no time to measure."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.predict import CostModel
from hotloop.dispatch.variant import threads
from hotloop.importers.python.function import Imported
from hotloop.measure.machine import cache_sizes, first_cpu
from hotloop.runtime.compiler import vector_bytes
from hotloop.schedule.action import IllegalError
from hotloop.schedule.actions.specialize import Specialize
from hotloop.schedule.draft import Draft, Target
from hotloop.schedule.plan import Plan, Planner
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from hotloop.search.predictor import Predictor
from hotloop.tree.affine import evaluate
from hotloop.tree.dtypes import kind
from hotloop.tree.nodes import Call
from hotloop.tree.sizes import extent, inside
from hotloop.tree.walk import walk

SHORT = 8
"""An axis up to this long is likely to be so in every call, like the three of space."""
_NARROW = 256
"""So is one up to this long, if another is much longer."""
_SETTLED = ("specialize", "least parallel work", "large products", "time tile", "contract", "stores")
"""The sizes of a call decide these, or only a measurement."""
_ALTERNATIVES, _MOST_NODES, _CLEARLY = 6, 250, 1.2
_ENOUGH_WORK = 2e6
_SMALL_PRODUCT = 128**3


def unscheduled(imported: Imported) -> Candidate:
    return Candidate(Schedule(), None, imported.tree)


def replayed(schedule: str, imported: Imported) -> Candidate:
    """Raises IllegalError."""
    return unscheduled(imported).after(Schedule.parse(schedule).actions)


def with_estimates(imported: Imported, sizes: dict[str, int]) -> dict[str, int]:
    return sizes | {name: evaluate(size, sizes) or 1 for name, size in imported.estimates.items()}


def planning_sizes(imported: Imported) -> dict[str, int]:
    """A small example stands for larger calls too, so its long axes grow until threads would pay."""
    sizes = imported.sizes
    growing = [name for name in sizes if sizes[name] > SHORT] or sorted(
        imported.extents, key=sizes.__getitem__
    )[-1:]
    work = Draft.cost_at(imported.tree.body, with_estimates(imported, sizes))
    while work < _ENOUGH_WORK:
        larger = sizes | {name: 2 * sizes[name] for name in growing}
        if (more := Draft.cost_at(imported.tree.body, with_estimates(imported, larger))) <= work:
            break
        sizes, work = larger, more
    return with_estimates(imported, sizes)


def is_mostly_blas(candidate: Candidate, target: Target) -> bool:
    draft = Draft(candidate, target, {})
    calls = ((node, around) for node, around in walk(candidate.tree.body) if isinstance(node, Call))
    return sum(draft.share(node, around) for node, around in calls if node.implementation == "OpenBLAS") > 0.5


def _hardware(count: int) -> Hardware:
    """With typical speeds, since a first call has no time for a calibration."""
    caches = cache_sizes(first_cpu())
    sizes = {f"l{level}_bytes": size for level, size in caches.items()}
    return Hardware.of(sizes | {"threads": count, "vector_bytes": vector_bytes(widest=True)})


def target_for(sizes: dict[str, int], count: int) -> Target:
    hardware = _hardware(count)
    return Target(sizes, count, True, hardware.l2_bytes, hardware.l3_bytes, vector_bytes(widest=True))


def predictor(sizes: dict[str, int], count: int, model: Path | None = None) -> Predictor:
    return Predictor(CostModel.load(model) if model else CostModel.load(), sizes, _hardware(count))


def first_choice(imported: Imported, count: int | None = None, by_the_model: bool = True) -> Candidate:
    """For `count` threads, or for all."""
    target = target_for(planning_sizes(imported), count or threads())
    choices: dict[str, object] = {"specialize": False}
    if not _needs_blas(imported):
        choices["large products"] = "loops"
    planner = Planner(unscheduled(imported), target)
    candidate = (first_plan if by_the_model else Planner.plan)(planner, choices).candidate
    # The threads of NumPy's BLAS and those of OpenMP would take each other's cores while they wait.
    if count is None and target.threads > 1 and is_mostly_blas(candidate, target):
        return first_choice(imported, 1, by_the_model)
    longest = max((imported.sizes[name] for name in imported.extents), default=0)
    for name in imported.extents:
        with suppress(IllegalError):
            if imported.sizes[name] <= max(SHORT, min(longest // 3, _NARROW)):
                candidate = candidate.then(Specialize(name, imported.sizes[name]))
    return candidate


def first_plan(planner: Planner, choices: Mapping[str, object]) -> Plan:
    """The passes' own schedule, unless the cost model clearly prefers another answer to one choice."""
    first = planner.plan(choices)
    if sum(1 for _ in walk(planner.start.tree.body)) > _MOST_NODES:
        return first
    doubts = sorted(
        (
            (key, each)
            for key, each in first.decisions.items()
            if not key.startswith(_SETTLED) and each.options[1:]
        ),
        key=lambda pair: -pair[1].weight,
    )
    others = (
        {key: next(o for o in each.options if o != each.chosen)} for key, each in doubts[:_ALTERNATIVES]
    )
    plans = [first, *(planner.plan({**choices, **each}) for each in others)]
    model = predictor(dict(planner.target.sizes), planner.target.threads)
    trials = model.trials([each.candidate for each in plans])
    times = [(each.predicted_s or math.inf) * (_CLEARLY if n else 1) for n, each in enumerate(trials)]
    return plans[times.index(min(times))]


def _needs_blas(imported: Imported) -> bool:
    """Loops are as fast for small and for narrow products, and can fuse with their neighbours."""
    values = with_estimates(imported, imported.sizes)
    for node, around in walk(imported.tree.body):
        if isinstance(node, Call) and node.operands:
            sides = [extent(n, inside(around, values)) for each in node.operands for n in each.shape]
            is_real = kind(imported.tree.arrays[node.operands[0].element.array].dtype) != "c"
            if not (is_real and math.prod(sides) ** 0.5 <= _SMALL_PRODUCT * (4 if min(sides) <= 16 else 1)):
                return True
    return False
