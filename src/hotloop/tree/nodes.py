"""The nodes of the loop tree. All are immutable, so an action shares whatever it does not change."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hotloop.tree.expr import Expr, Load, mentioned
from hotloop.tree.routines import Routine

STACK_BYTES = 16 * 1024
"""A temporary array of a constant size up to this lives on the stack."""


class Line(NamedTuple):
    """Where in the user's source a statement comes from."""

    file: str
    number: int


@dataclass(frozen=True, slots=True)
class Array:
    """A data container. The shape of a scalar is `()`."""

    dtype: str
    """One of `dtypes.DTYPES`."""
    shape: tuple[Expr, ...]
    role: Literal["argument", "temporary", "constant", "alias"] = "temporary"
    strides: tuple[Expr, ...] | None = None
    """In elements; None is dense and row-major."""
    base: str | None = None
    """For an alias: the array whose memory it shows under another shape, from the first element on."""
    value: Any = field(default=None, compare=False)
    """For a constant: its NumPy array."""
    persistent: bool = field(default=False, repr=False)
    """For an argument: the program holds it from one call to the next, and the caller does not pass it."""
    layout: frozenset[str] = field(init=False, compare=False, repr=False)
    """The names in the shape and the strides."""

    def __post_init__(self) -> None:
        parts = (*self.shape, *(self.strides or ()))
        object.__setattr__(self, "layout", frozenset().union(*map(mentioned, parts)))


@dataclass(frozen=True, slots=True)
class Assign:
    target: Load
    value: Expr
    """Of the target's type."""
    atomic: bool = False
    """The value is an update of the target, which other iterations of a parallel loop may update too."""
    line: Line | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Let:
    """Gives a symbol of `Tree.symbols` a value, which holds until its next `Let`."""

    name: str
    value: Expr
    """An int64 for every integer symbol. It fits the symbol's own type."""
    line: Line | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Loop:
    """`for var in range(start, stop, step)`. The body changes neither `var` nor what the bounds read."""

    var: str
    start: Expr
    stop: Expr
    body: "Body"
    step: int = 1
    parallel: bool = False
    """Emitted as a map. Threads share out the outermost such loop."""
    private: tuple[str, ...] = ()
    """Temporaries and symbols that are used only in this body, and of which each iteration has its own."""
    chunk: int = 0
    """If parallel: a free thread takes this many iterations at a time. With 0, each gets an equal range."""
    simd: bool = False
    """Its few iterations are meant for the lanes of vectors. That does not change its meaning."""
    stores: Literal["", "aligned", "streaming"] = ""
    """How the code generators should write the loop's first store. Nor does this."""


@dataclass(frozen=True, slots=True)
class While:
    condition: Expr
    body: "Body"


@dataclass(frozen=True, slots=True)
class If:
    condition: Expr
    body: "Body"
    orelse: "Body" = ()


@dataclass(frozen=True, slots=True)
class Operand:
    """A block of an array that a call reads or writes."""

    connector: str
    """Empty for a read that has no edge: a call that keeps or adds to part of what it writes."""
    element: Load
    """The element at position (`_d0`, `_d1`, ...) of the block."""
    shape: tuple[Expr, ...]
    written: bool = False


@dataclass(frozen=True, slots=True)
class Call:
    """An operation on whole blocks of arrays."""

    kind: str
    """DaCe's name for it, such as `MatMul`, `Reduce` or `NestedSDFG`; `SDFG` for a whole program."""
    operands: tuple[Operand, ...]
    routine: Routine
    symbols: tuple[tuple[str, Expr], ...] = ()
    """What each symbol that outside code uses stands for."""
    implementation: str | None = None
    label: str = ""
    """The name by which actions address it."""
    line: Line | None = field(default=None, compare=False, repr=False)


Node = Assign | Let | Loop | While | If | Call
Body = tuple[Node, ...]


@dataclass(frozen=True)
class Tree:
    """A whole program. Arrays, symbols and loop variables share one name space."""

    name: str
    arrays: Mapping[str, Array]
    symbols: Mapping[str, str]
    """The dtype of every free symbol and every `Let` name. Loop variables are int64 and not listed."""
    body: Body
    arguments: tuple[str, ...] = ()
    """The order of positional arguments."""
    free: tuple[str, ...] = ()
    """Symbols that the caller passes, even if nothing uses them."""
    code: tuple[tuple[str, str, str], ...] = ()
    """The user's own C++: the name of DaCe's property, such as `global_code`, its key there, and the text."""
    loop_names: Mapping[str, str] = field(default_factory=dict, compare=False)
    """What the user called each loop variable."""
    vector_math: bool = False
    """Whether the SIMD versions of the maths functions may be used, which are less accurate."""
    specialized: tuple[tuple[str, int], ...] = ()
    """Where these symbols have these values, the program runs a version in which they are constants."""

    @property
    def is_opaque(self) -> bool:
        """Whether the whole program is one call, because the tree cannot express it."""
        return any(isinstance(node, Call) and node.kind == "SDFG" for node in self.body)
