"""Brings a program into the form that the other passes expect: tidy, and sequential."""

from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.actions.hoist import Hoist, varying_temporaries
from hotloop.schedule.actions.powers import Powers
from hotloop.schedule.actions.serialize import Serialize
from hotloop.schedule.draft import Draft
from hotloop.schedule.passes.threads import THRESHOLDS
from hotloop.tree.dependences import carried
from hotloop.tree.nodes import Loop
from hotloop.tree.reductions import reductions
from hotloop.tree.walk import walk


def normalize(draft: Draft) -> None:
    draft.attempt(Clean())
    draft.attempt(Powers())
    tree = draft.tree
    for loop, around in walk(tree.body):
        if isinstance(loop, Loop) and loop.parallel:
            # A large map that only its author knows to be independent could not be made parallel again.
            large = draft.cost(loop, around) >= THRESHOLDS[0]
            if not (large and carried(tree, around, loop) - set(reductions(tree, loop.body))):
                draft.attempt(Serialize(loop.var))
    for name in varying_temporaries(draft.tree):
        draft.attempt(Hoist(name))
