"""The variants to try for a call that no cached one takes."""

from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType
from typing import Any

from hotloop.dispatch.building import built, refused
from hotloop.dispatch.dispatcher import compiler_lock
from hotloop.dispatch.planning import first_choice, replayed, unscheduled
from hotloop.dispatch.variant import Loaded, Variant
from hotloop.importers.python.function import Refusal, import_call
from hotloop.importers.python.values import NotWorthCompiling, Unsupported
from hotloop.schedule.action import IllegalError
from hotloop.support.compiler import Rejected
from hotloop.support.errors import MachineError
from hotloop.tree.nodes import Call, Loop, Tree, While
from hotloop.tree.walk import walk


def opened(variant: Variant) -> Loaded:
    if not (loaded := Loaded(variant)).load():
        raise MachineError("The cache has lost a kernel that was just built.")
    return loaded


def _has_arrays_or_loops(tree: Tree) -> bool:
    nodes = (node for node, _ in walk(tree.body))
    return any(isinstance(node, Loop | While) or (isinstance(node, Call) and node.operands) for node in nodes)


def variants(
    function: FunctionType,
    args: tuple,
    kwargs: dict[str, Any],
    fixes_constants: bool,
    schedule: str | None,
    is_part: bool,
) -> Iterator[Loaded]:
    """A stored schedule, the first choice, one without threads, and the statements as they are written."""
    found = import_call(function, args, kwargs, fixes_constants)
    if is_part and not isinstance(found, Refusal) and not _has_arrays_or_loops(found.tree):
        found = Refusal(found.guards, NotWorthCompiling("it has less work than a call of a kernel"))
    if isinstance(found, Refusal):
        yield Loaded(refused(found, function.__code__))
        return
    seen, reason = set(), ""
    ways: list[Callable] = [first_choice, partial(first_choice, count=1), unscheduled]
    if schedule is not None:
        ways.insert(0, partial(replayed, schedule))
    for choose in ways:
        try:
            with compiler_lock():
                candidate = choose(found)
                variant = None if candidate.schedule in seen else built(found, candidate)
        except IllegalError:  # It was tuned for other types or layouts.
            continue
        except Rejected as error:
            reason = f"the compiler failed ({error.args[0].reason})"
            continue
        if variant:
            seen.add(candidate.schedule)
            yield opened(variant)
    if not seen:
        yield Loaded(refused(Refusal(found.guards, Unsupported(reason)), function.__code__))
