"""A C function, while it is written and when it is done."""

from dataclasses import dataclass, field

from hotloop.codegen.c.helpers import Helpers
from hotloop.tree.nodes import Line

INDENT = "    "


@dataclass(frozen=True)
class Function:
    name: str
    signature: str
    """With its attributes, but without its linkage."""
    body: str
    helpers: Helpers = field(compare=False)
    callees: tuple["Function", ...]
    fails: bool


@dataclass
class Frame:
    """The function that is being written."""

    visible: set[str]
    pointers: set[str] = field(default_factory=set)
    is_threaded: bool = False
    leave: str = "return {};"
    """What a failure does."""
    fails: bool = False
    lines: list[str] = field(default_factory=list)
    depth: int = 1
    callees: list[Function] = field(default_factory=list)
    helpers: Helpers = field(default_factory=dict)
    source: Line | None = None
