"""What an action is, and how one is written as text."""

import importlib
import pkgutil
import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from functools import cache
from typing import ClassVar, Self

from hotloop.support.errors import HotloopError
from hotloop.tree.nodes import Body, Node, Tree


class IllegalError(HotloopError):
    """The action does not fit here, or could change a result."""


class NothingToDo(IllegalError):
    """The tree already is as the action would leave it. A stored schedule skips such a step."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise IllegalError(reason)


def require_change(condition: object, reason: str) -> None:
    if not condition:
        raise NothingToDo(reason)


def require_none(names: set[str], reason: str) -> None:
    require(not names, f"{reason} {', '.join(sorted(names))}")


@dataclass(frozen=True)
class Step:
    """One entry of a schedule. Its fields are names and integers, and its text is `name(field, ...)`."""

    name: ClassVar[str]
    summary: ClassVar[str]
    """What it does, in the past tense. `{n}` is how often, `{s}` the plural ending."""

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, astuple(self)))})" if fields(self) else self.name


@dataclass(frozen=True)
class Action(Step):
    """A step that works on the loop tree."""

    is_final: ClassVar[bool] = False
    """Whether the planner's later passes should leave what is inside its `loop` as it is."""

    def apply(self, tree: Tree) -> Tree:
        """The changed tree. Raises IllegalError unless every result stays the same, at every size."""
        raise NotImplementedError

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        """The instances worth trying at `node`, whose later siblings are `after`. They need not be legal."""
        return iter(())


@cache
def actions() -> dict[str, type[Action]]:
    package = importlib.import_module("hotloop.schedule.actions")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return {kind.name: kind for kind in sorted(Action.__subclasses__(), key=lambda kind: kind.name)}


def parse_step(text: str, known: dict[str, type[Step]]) -> Step:
    found = re.fullmatch(r"\s*(\w+)\s*(?:\(([\w\s,-]*)\))?\s*", text, re.ASCII)
    if not found or found[1] not in known:
        raise HotloopError(f"`{text.strip()[:60]}` is not an action. Use one of: {', '.join(sorted(known))}.")
    kind, words = known[found[1]], [word.strip() for word in (found[2] or "").split(",") if word.strip()]
    try:
        return kind(
            *(int(word) if f.type is int else word for f, word in zip(fields(kind), words, strict=True))
        )
    except ValueError:
        usage = f"{kind.name}({', '.join(f.name for f in fields(kind))})"
        raise HotloopError(f"`{text.strip()[:60]}` has the wrong arguments. Write it as {usage}.") from None
