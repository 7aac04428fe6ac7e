"""What `tune` and `explain` work on: the whole function, or each stretch of one that had to be cut."""

import copy
import inspect
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from hotloop.dispatch.admission import admit
from hotloop.dispatch.checking import Rehearsal
from hotloop.dispatch.dispatcher import Dispatcher, as_python, compiler_lock
from hotloop.dispatch.glue import launcher
from hotloop.dispatch.variant import Loaded
from hotloop.importers.python.function import Imported, import_call
from hotloop.support.errors import HotloopError


@dataclass
class Part:
    owner: Dispatcher
    example: Rehearsal
    loaded: Loaded
    size: int

    @property
    def function(self) -> FunctionType:
        return self.owner.py_func

    def imported(self) -> Imported:
        """For a part with a kernel."""
        for fixes_constants in (True, False):
            with compiler_lock():
                found = import_call(self.function, self.example.args, self.example.kwargs, fixes_constants)
            if isinstance(found, Imported) and launcher(found.guards, found) == self.loaded.variant.launcher:
                return found
        found = import_call(self.function, self.example.args, self.example.kwargs)
        if not isinstance(found, Imported):
            raise HotloopError(
                f"`{self.function.__name__}` has changed since it was compiled: {found.error}."
            )
        return found


def parts(dispatcher: Dispatcher, args: tuple, kwargs: dict[str, Any]) -> list[Part]:
    """A function that is cut runs once, on copies, since its stretches get their arguments from Python."""
    try:
        inspect.signature(dispatcher.py_func, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError as error:
        hint = " For a method, pass its object first." * ("." in dispatcher.py_func.__qualname__)
        raise TypeError(f"{dispatcher.py_func.__name__}(): {error}.{hint}") from None
    if dispatcher.disabled_by:
        return []
    found: dict[int, Part] = {}

    def observe(owner: Dispatcher, args: tuple, kwargs: dict[str, Any]) -> None:
        if id(owner) in found:
            return
        example = Rehearsal(owner.py_func, args, kwargs, owner.is_part)
        with compiler_lock():
            loaded, size, others = owner.find(args, kwargs) or owner.compile(args, kwargs)
        if loaded is None:
            raise HotloopError(f"`{owner.py_func.__name__}` has been compiled too often in this process.")
        if is_new := size > loaded.variant.limit:
            with as_python():
                loaded, _ = admit(loaded, others, example, size)
        elif loaded.variant.reason.startswith("it raises"):
            copies = _copies(owner, args, kwargs)
            owner.py_func(*copies[0], **copies[1])
        owner.adopt(loaded, is_new)
        found[id(owner)] = Part(owner, example if owner is dispatcher else example.detached(), loaded, size)

    observe(dispatcher, args, kwargs)
    if (variant := found[id(dispatcher)].loaded.variant).cut:
        own_args, own_kwargs = _copies(dispatcher, args, kwargs)
        with dispatcher.observed(observe):
            dispatcher.driver(variant)(*own_args, **own_kwargs)
    return list(found.values())


def _copies(owner: Dispatcher, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    try:
        return copy.deepcopy((args, kwargs))
    except (TypeError, copy.Error) as error:
        raise HotloopError(
            f"`{owner.py_func.__name__}` has to run on copies of its arguments, and one cannot be copied "
            f"({error}). Move the array code into a function of its own."
        ) from None
