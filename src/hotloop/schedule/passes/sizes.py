"""Adds a version of the program for the sizes at which it is tuned."""

from hotloop.schedule.actions.specialize import Specialize
from hotloop.schedule.draft import Draft


def specialize_sizes(draft: Draft) -> None:
    sizes = {name: value for name, value in draft.target.sizes.items() if name in draft.tree.symbols}
    if len(sizes) > 0 and draft.pick("specialize", (True, False), 0.35):
        for name, value in sorted(sizes.items()):
            draft.attempt(Specialize(name, int(value)))
