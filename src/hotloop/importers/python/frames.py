"""The variables of one call."""

from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from hotloop.importers.python.flow import Liveness, Names
from hotloop.importers.python.syntax import Definition
from hotloop.importers.python.values import Outside, Symbolic
from hotloop.tree.expr import Load


@dataclass(eq=False)
class Frame:
    function: Outside | FunctionType
    """Whose globals it sees. A plain function is one of `library`."""
    locals: Names
    liveness: Liveness
    parent: "Frame | None" = None
    """That of the function or comprehension around it."""
    is_outermost: bool = False
    values: dict[str, Any] = field(default_factory=dict)
    cells: dict[str, Load] = field(default_factory=dict)
    """Where the loops around the current statement keep the numbers that they change."""


@dataclass(frozen=True, eq=False)
class Closure(Symbolic):
    """A function that was defined during the call."""

    node: Definition
    frame: Frame
    defaults: dict[str, Any]


class Raised(Exception):
    """This path ends in an exception, whose check has been emitted."""
