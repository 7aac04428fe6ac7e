"""From a config and a seed to a program: chooses its nests, and sizes it within the config's limits."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from hotloop.forge.builder import build_module
from hotloop.forge.config import ForgeConfig
from hotloop.forge.draft import Draft, nested
from hotloop.forge.gathers import gather
from hotloop.forge.plan import Block, Plan, depth, work
from hotloop.forge.pointwise import advance, elementwise, stencil
from hotloop.forge.random_choices import RandomChoices
from hotloop.forge.recurrences import recurrence
from hotloop.forge.reductions import contraction, normalisation, reduction
from hotloop.forge.temporaries import one_operator_each
from hotloop.support.errors import HotloopError

NESTS: dict[str, tuple[Callable[[Draft, int], Block], tuple[int, ...]]] = {
    # kind: (what builds it, how many more loops than the source has dimensions it may have)
    "elementwise": (elementwise, (0, -1)),
    "stencil": (stencil, (0, 1, 2)),
    "reduction": (reduction, (0,)),
    "contraction": (contraction, (0, 1)),
    "recurrence": (recurrence, (0,)),
    "normalisation": (normalisation, (0,)),
}

WORKING_SETS = {"l1": (1, 2**15), "l2": (2**15, 2**20), "l3": (2**20, 2**25), "memory": (2**25, 2**36)}
"""In bytes. Fixed, not read from the machine, so that a seed gives the same program everywhere."""

MAX_NESTS, MAX_STEPS = 200, 1000
_ATTEMPTS, _RESIZES = 40, 6
_LARGE_BYTES = 2**23
_LONG_EXPRESSIONS = 5


@dataclass(frozen=True)
class _Size:
    elements: float
    """Of the first array, from which the other extents follow."""
    timed: bool
    sweeps: bool
    """Its time loop holds only stencils, as tiles across time steps need."""
    product: bool
    """It begins with a product of matrices."""
    work: float


def generate(config: ForgeConfig, seed: int) -> str:
    """MLIR text with one function, `@kernel`. The same config and seed give the same text."""
    return build_module(plan_program(config, seed))


def plan_program(config: ForgeConfig, seed: int) -> Plan:
    choices = RandomChoices(config, str(seed))
    smallest, largest = config["limit.minBytes"], config["limit.maxBytes"]
    spans = {name: (max(low, smallest), min(high, largest)) for name, (low, high) in WORKING_SETS.items()}
    level = choices.weighted({name: config[f"workingSet.{name}"] for name, (a, b) in spans.items() if a <= b})
    low, high = spans[level]
    target = choices.log_uniform(low, high)
    # Without a time loop a program that fits L1 is over too soon to be timed.
    timed = choices.happens("chance.timeLoop") or (target < 2**16 and config["chance.timeLoop"] > 0)
    sweeps = choices.happens("chance.sweeps") and min(config["chance.timeLoop"], config["nest.stencil"]) > 0
    timed = (timed or sweeps) and config["_gen.regionDepthLimit"] > 1
    product = choices.happens("chance.product") and config["nest.contraction"] > 0 and not sweeps
    stretch = config["limit.stretch"]
    stretch = choices.log_uniform(1, stretch) if product else stretch if target > _LARGE_BYTES else 1
    most = config["limit.work"] * stretch
    fallback: Plan | None = None
    for attempt in range(_ATTEMPTS):
        elements = target / 32
        for _ in range(_RESIZES):
            size = _Size(elements, timed, sweeps and timed, product, most)
            plan = _draft(RandomChoices(config, f"{seed}/{attempt}"), size)
            if depth(plan.body) > config["_gen.regionDepthLimit"]:
                break
            room = most / work(plan.body)
            if room >= 1 and smallest <= plan.bytes <= largest:
                # A program that the cap on work holds back may end anywhere in its level.
                if low <= plan.bytes <= high and (room < 2 or 0.6 < plan.bytes / target < 1.6):
                    return plan
                if fallback is None or _distance(plan, target) < _distance(fallback, target):
                    fallback = plan
            factor = min(target / plan.bytes, 0.9 * room)
            if 0.97 < factor < 1.03 or (room < 1 and fallback and plan.bytes * factor < low / 2):
                break
            elements *= factor
    if fallback is None:
        raise HotloopError(
            f"generator config: found no program for seed {seed} with {smallest:g} to {largest:g} bytes. "
            "Raise limit.work or _gen.regionDepthLimit, or move limit.minBytes and limit.maxBytes apart."
        )
    return fallback


def _distance(plan: Plan, target: int) -> float:
    return max(plan.bytes / target, target / plan.bytes)


def _shape(choices: RandomChoices, elements: float, ranks: range) -> tuple[int, ...]:
    """Extents in the configured proportions. Short ones stay as drawn; the others are scaled to fit."""
    rank = choices.weighted({n: choices.config[f"rank.{n}"] for n in ranks})
    drawn = [choices.between(low, 2 * low - 1) for low in (int(choices.pick("extent")) for _ in range(rank))]
    if choices.chance(min(0.3 + choices.config["chance.triangular"], 1)) and rank > 1:
        drawn[-2:] = [max(drawn[-2:])] * 2
    long = [size >= min(16, max(drawn)) for size in drawn]
    scale = (elements / math.prod(drawn)) ** (1 / sum(long))
    aligned = choices.chance(0.4)
    sizes = [max(round(size * scale), 4) if grows else size for size, grows in zip(drawn, long, strict=True)]
    return tuple(size - size % 16 if aligned and size > 64 else size for size in sizes)


def _draft(choices: RandomChoices, size: _Size) -> Plan:
    config = choices.config
    deepest = int(config["_gen.regionDepthLimit"]) - size.timed
    product = size.product and deepest > 2
    ranks = range(1 + product, min(deepest - product, 4) + 1)
    draft = Draft(choices, choices.pick("dtype"), _shape(choices, size.elements, ranks), size.timed)
    as_numpy = choices.happens("chance.numpy")
    draft.effort = _LONG_EXPRESSIONS if choices.happens("chance.longExpressions") else 1
    state, style, rank = draft.source, draft.form, len(draft.source.shape)
    count = min(
        1 + choices.geometric(config["_gen.geometricProb"]), int(config["_gen.blockLengthLimit"]), MAX_NESTS
    )
    effort = choices.log_uniform(size.work / 60, size.work / 2)
    body: Block = ()
    for number in range(min(count, 2) if size.sweeps else count):
        draft.form = choices.pick("loop") if choices.chance(0.2) else style
        build, extras = (stencil, (0,)) if size.sweeps else NESTS[choices.pick("nest")]
        depths = [rank + extra for extra in extras if 1 <= rank + extra <= min(5, deepest)]
        # Working on all dimensions is the rule, so that most nests weigh in the run time.
        loops = choices.weighted({n: config[f"depth.{n}"] * (4 if n == rank else 1) for n in depths})
        if product and not number:
            block = contraction(draft, rank + 1)
        else:
            block = (
                gather(draft) if not size.sweeps and choices.happens("chance.gather") else build(draft, loops)
            )
        body += one_operator_each(draft, block) if as_numpy else block
    if size.timed:
        draft.form = style
        steps = min(
            max(effort // (work(body) + 6 * math.prod(state.shape)), 8 if size.sweeps else 2), MAX_STEPS
        )
        (time,) = draft.space([steps])
        body = nested(draft.ranges([time], [time]), body + advance(draft, state, steps))
    for buffer in draft.buffers:
        # What nothing reads is a result: as a temporary, the work on it would be dead.
        buffer.temporary = buffer.temporary and not buffer.unread
    return Plan(draft.dtype, (*draft.buffers, *draft.scratch), body)
