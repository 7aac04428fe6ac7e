"""The layers of a network whose loops are written from a description: products, windows and attention.

A layer fills a matrix of results. It stores none of them itself, but runs its epilogue on each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from hotloop.tree.affine import add, mul, simplify
from hotloop.tree.expr import ONE, ZERO, Expr, Load, Name, op
from hotloop.tree.nodes import Body, Tree

ROW, COLUMN, RESULT = Name("_row"), Name("_column"), Load("_result")
"""What an epilogue is written in."""
PACKED = "packed"
"""The argument that holds a product's constant operand, by batch, panel, step and lane."""


class Strided(NamedTuple):
    """A tensor in an array of one dimension."""

    array: str
    offset: Expr
    strides: tuple[Expr, ...]

    def at(self, *index: Expr) -> Load:
        return Load(self.array, (linear(index, self.strides, self.offset),))


def linear(index: Sequence[Expr], strides: Sequence[Expr], offset: Expr) -> Expr:
    for part, stride in zip(index, strides, strict=True):
        offset = add(offset, mul(part, stride))
    return offset


def product(sizes: Sequence[Expr]) -> Expr:
    return reduce(mul, (ONE, *sizes))


def unflattened(place: Expr, shape: Sequence[Expr]) -> list[Expr]:
    """The index of an element in a dense array, from its number."""
    index: list[Expr] = []
    for axis, size in enumerate(shape):
        part = simplify(op("/", place, product(shape[axis + 1 :])))
        index.append(ZERO if size == ONE else part if product(shape[:axis]) == ONE else op("%", part, size))
    return index


@dataclass(frozen=True)
class Product:
    """A batch of matrix products. With several axes of rows and of steps, it is a convolution."""

    left: Strided
    """By batch, rows and steps."""
    right: Strided
    """By batch, steps and column."""
    batch: Expr
    rows: tuple[Expr, ...]
    steps: tuple[Expr, ...]
    columns: Expr
    grouped: bool
    """The batch's results lie side by side, and not below each other."""
    constant: bool = False
    """The right operand is all that is read of an argument that never changes, so it can come packed."""


@dataclass(frozen=True)
class Window:
    """A depthwise convolution or a pooling. The rows are the pixels, and the columns the channels."""

    image: Strided
    """By batch, the axes of space and channel."""
    weights: Strided | None
    """By the axes of space and channel."""
    shape: tuple[Expr, ...]
    """Of the image."""
    pixels: tuple[int, ...]
    """The results' size along each axis of space. The rest is for these axes too."""
    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    is_maximum: bool


@dataclass(frozen=True)
class Attention:
    """All operands go by batch, head and position, and then by feature or key."""

    query: Strided
    key: Strided
    value: Strided
    mask: Strided | None
    """It is added to the scores."""
    totals: Strided
    """Gets the logarithm of each softmax's denominator."""
    shape: tuple[Expr, ...]
    """Of the query."""
    keys: Expr
    sharing: int
    """So many heads share their keys and values."""
    row_strides: tuple[Expr, ...]
    """From a query to its row among the results."""
    scale: float
    is_causal: bool


Layer = Product | Window | Attention


@dataclass(frozen=True)
class Fused:
    """A tree with at most one layer, which runs before the statement at `position`."""

    tree: Tree
    layer: Layer | None = None
    position: int = 0
    epilogue: Body = ()
    dtype: str = ""
    """In which the layer computes."""
