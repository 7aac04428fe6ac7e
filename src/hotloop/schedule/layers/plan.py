"""A schedule for a tree with a layer: the layer's own loops, and the planner's for those around it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from hotloop.schedule.draft import Decision, Target
from hotloop.schedule.layers.attention import write_attention
from hotloop.schedule.layers.product import write_product
from hotloop.schedule.layers.window import write_window
from hotloop.schedule.layers.writer import Writer
from hotloop.schedule.plan import Plan, Planner
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from hotloop.tree.layers import PACKED, Attention, Fused, Product, Window
from hotloop.tree.nodes import Body, Tree
from hotloop.tree.walk import loops, needs

Choices = Mapping[str, object]
_SETTLED = {"specialize": False, "large products": "loops"}
_AROUND = 0.2
"""How much the loops around a layer are taken to matter, beside it."""


@dataclass(frozen=True)
class Scheduled:
    tree: Tree
    schedule: Schedule
    """The actions on the loops that are no layer's."""
    decisions: Mapping[str, Decision]
    width: int | None = None
    """Of the panels in which it takes its layer's constant operand."""


def schedule_fused(
    fused: Fused, target: Target, choices: Choices, plan: Callable[[Planner, Choices], Plan] = Planner.plan
) -> Scheduled:
    tree, choices = replace(fused.tree, vector_math=True), {**choices, **_SETTLED}
    stages, decisions, width, weight = [tree.body], dict[str, Decision](), None, 1.0
    if fused.layer:
        out = Writer(fused, target, choices)
        match fused.layer:
            case Product():
                width = write_product(fused.layer, out)
            case Window():
                write_window(fused.layer, out)
            case Attention():
                write_attention(fused.layer, out)
        stages = [tree.body[: fused.position], tuple(out.body), tree.body[fused.position :]]
        arguments = tree.arguments + (PACKED,) * bool(width)
        tree = replace(tree, arrays=out.arrays, symbols=out.symbols, arguments=arguments)
        decisions, weight = out.decisions, _AROUND
    actions: tuple = ()
    for number in (n for n in range(0, len(stages), 2) if stages[n]):
        others = sum(stages[:number] + stages[number + 1 :], ())
        shared = needs(tree, others) & tree.arrays.keys()
        start = Candidate(Schedule(), None, _alone(tree, stages[number], others, shared))
        found = plan(Planner(start, target), choices)
        new, stages[number] = found.candidate.tree, found.candidate.tree.body
        variables = {loop.var for loop in loops(others)}
        tree = replace(
            tree,
            arrays={**new.arrays, **{name: tree.arrays[name] for name in shared}},
            symbols={**tree.symbols, **{k: v for k, v in new.symbols.items() if k not in variables}},
        )
        actions += found.candidate.schedule.actions
        decisions |= {
            key: replace(each, weight=each.weight * weight)
            for key, each in found.decisions.items()
            if key not in _SETTLED
        }
    return Scheduled(replace(tree, body=sum(stages, ())), Schedule((), actions), decisions, width)


def _alone(tree: Tree, body: Body, others: Body, shared: set[str]) -> Tree:
    """What the other stages use must keep its name, its shape and its values."""
    arrays = {
        name: replace(array, role="argument", base=None) if name in shared else array
        for name, array in tree.arrays.items()
    }
    symbols = {**tree.symbols, **{loop.var: "int64" for loop in loops(others)}}
    return replace(tree, arrays=arrays, symbols=symbols, body=body)
