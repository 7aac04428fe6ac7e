"""Recognises the evaluation kernels, which must not train the model."""

from collections.abc import Sequence

from hotloop.costmodel.replay import sizeless
from hotloop.experiment.workflow.kernels import Kernel
from hotloop.schedule.sampling import planner_for
from hotloop.schedule.space import Space
from hotloop.support.errors import refuse_machine_error


def signatures(kernels: Sequence[Kernel]) -> dict[str, str]:
    """Each kernel's name, by the signatures of the trees that a search of it can start from."""
    found: dict[str, str] = {}
    for kernel in kernels:
        try:
            space = Space(kernel.load())
        except Exception as error:  # One that does not load is not evaluated either.
            refuse_machine_error(error, f"Loading {kernel.name}")
            continue
        found |= {sizeless(each.tree): kernel.name for each in (space.root, planner_for(space).start)}
    return found
