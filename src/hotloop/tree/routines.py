"""What a call of the loop tree computes from its operands."""

from dataclasses import dataclass, field

from hotloop.tree.expr import Expr, Load

TOTAL, TERM = Load("_total"), Load("_term")


@dataclass(frozen=True, slots=True)
class Contraction:
    """The product of two operands, as `numpy.matmul` defines it, in the order of their connectors."""


@dataclass(frozen=True, slots=True)
class Reduction:
    combine: Expr
    """Of `TOTAL` and `TERM`, which both have the result's type."""
    axes: tuple[int, ...] | None
    """None for all."""
    identity: Expr | None
    """None if it goes on from what the result holds."""


@dataclass(frozen=True, slots=True)
class Transposition:
    axes: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Selection:
    """`numpy.where` of the operands `_mrg_mask`, `_mrg_t` and `_mrg_f`."""


@dataclass(frozen=True, slots=True)
class Abort:
    """Ends the program with an error. The operands are float64 scalars, whose values follow the message."""

    message: str


@dataclass(frozen=True, slots=True)
class Outside:
    """Code that the tree cannot read, and that only DaCe can generate."""

    document: str = field(repr=False)
    """The node, or the whole SDFG, as DaCe saves it."""
    implementations: tuple[str, ...] = ()
    holds_libraries: bool = False
    """Whether an implementation is chosen for the library nodes inside it."""


@dataclass(frozen=True, slots=True)
class Vectors:
    """C on vectors, which only the code generators and a layer's prefetches make.

    A connector is a scalar, or points at its block.
    """

    lines: tuple[str, ...]
    definitions: tuple[tuple[str, str], ...]
    """The types and macros that it uses, by name."""
    operations: float


Routine = Contraction | Reduction | Transposition | Selection | Abort | Outside | Vectors
