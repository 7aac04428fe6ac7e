"""Strides, footprints and cache misses of the accesses in a loop tree."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from hotloop.costmodel.position import IRREGULAR, Level, Position, Slopes, combine
from hotloop.tree.expr import Expr, Load
from hotloop.tree.nodes import Array, Tree
from hotloop.tree.sizes import extent
from hotloop.tree.walk import storage

LINE = 64


@dataclass(frozen=True, slots=True)
class Access:
    load: Load
    array: str
    written: bool
    itemsize: int
    array_bytes: int
    address: float
    """In bytes from the start of the array, at a typical iteration."""
    strides: tuple[float, ...]
    """Bytes per iteration of each enclosing loop, outermost first."""
    block: tuple[tuple[float, float], ...]
    """For an operand of a call: stride in bytes and extent of each dimension."""
    new_lines: tuple[float, ...]
    """Lines that no earlier access touches in one run of each enclosing loop; last, of the statement."""

    @property
    def inner_stride(self) -> float:
        """In elements."""
        stride = self.block[-1][0] if self.block else self.strides[-1] if self.strides else 0
        return stride / self.itemsize


@cache
def itemsize(dtype: str) -> int:
    try:
        return np.dtype(dtype).itemsize or 8
    except TypeError:
        return 8


def _lines(dimensions: list[tuple[float, float]], size: int) -> float:
    """Cache lines under a grid of (stride, extent) pairs, which are sorted by stride."""
    span, count, pitch, rows = float(size), 1.0, 0.0, 1.0
    for stride, trips in dimensions:
        if not pitch and stride <= max(span, LINE):
            span += stride * (trips - 1)
        elif stride < pitch * rows + span and stride < IRREGULAR:
            # Rows that earlier iterations have touched too, as under a window or a skewed tile.
            rows += stride / pitch * (trips - 1)
        else:
            count, pitch, rows = count * rows, stride, trips
    return count * rows * max(span / LINE, 1.0)


def _part(offset: float, dimensions: list[tuple[float, float]]) -> int:
    """The same number for accesses that sweep the same lines, such as the points of a stencil."""
    for stride, trips in reversed(dimensions):
        if stride < IRREGULAR:
            offset -= stride * max(-trips, min(round(offset / stride), trips))
    return int(offset / LINE)


class Memory:
    """Takes a nest's accesses in order. Misses can be asked for once it has seen them all."""

    def __init__(self, tree: Tree, symbols: Mapping[str, int]) -> None:
        self.tree, self.symbols = tree, symbols
        self.program = Level(1, 1)
        self._layouts: dict[str, tuple[int, int, list[int]]] = {}
        self._footprints: dict[Level, float] = {}

    def layout(self, name: str) -> tuple[int, int, list[int]]:
        """Bytes of an element, of the array, and per step of each index."""
        if name not in self._layouts:
            array = self.tree.arrays.get(name) or Array("int64", ())
            size = itemsize(array.dtype)
            shape = [extent(length, self.symbols) for length in array.shape]
            steps = [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            if array.strides is not None:
                steps = [size * extent(step, self.symbols) for step in array.strides]
            self._layouts[name] = size, size * math.prod(shape), steps
        return self._layouts[name]

    def touch(self, load: Load, written: bool, at: Position, shape: tuple[Expr, ...] = ()) -> Access:
        size, array_bytes, steps = self.layout(load.array)
        name, depth = storage(self.tree, load.array), len(at.levels)
        if array_bytes == size:
            return Access(load, name, written, size, size, 0, (0,) * depth, (), (0,) * (depth + 1))
        if shape:
            axes = {f"_d{axis}": {depth + axis: 1.0} for axis in range(len(shape))}
            at = replace(at, slopes={**at.slopes, **axes})
        address = 0.0
        slopes: Slopes = {}
        for index, step in zip(load.index, steps, strict=False):
            value, moves = at.linear(index)
            address += value * step
            slopes = combine(slopes, moves, step)
        strides = tuple(slopes.get(level, 0.0) for level in range(depth))
        block = tuple(
            (slopes.get(depth + axis, 0.0), extent(n, at.samples[0])) for axis, n in enumerate(shape)
        )

        limit = max(array_bytes / LINE, 1.0)
        dimensions = sorted((abs(stride), float(length)) for stride, length in block if stride)
        lines = inner = min(_lines(dimensions, size), limit)
        new_lines = [lines]
        for level, stride in zip(reversed(at.levels), reversed(strides), strict=True):
            level.iteration_lines[name] = max(level.iteration_lines.get(name, 0.0), inner)
            if stride and level.trips > 1:
                dimensions = sorted([*dimensions, (abs(stride), level.trips)])
                lines = min(_lines(dimensions, size), limit)
            parts = level.lines.setdefault(name, {})
            part = _part(address - level.anchors.setdefault(name, address), dimensions)
            before = sum(parts.values())
            added = min(max(lines - parts.get(part, 0.0), 0.0), max(limit - before, 0.0))
            parts[part] = parts.get(part, 0.0) + added
            new_lines.append(added)
            inner = before + added
        self.program.iteration_lines[name] = max(self.program.iteration_lines.get(name, 0.0), inner)
        return Access(
            load, name, written, size, array_bytes, address, strides, block, tuple(reversed(new_lines))
        )

    def iteration_bytes(self, level: Level) -> float:
        if level not in self._footprints:
            self._footprints[level] = LINE * sum(level.iteration_lines.values())
        return self._footprints[level]

    def misses(
        self, access: Access, at: Position, capacities: Sequence[float], footprint: float
    ) -> list[float]:
        """Lines fetched per execution into a cache of each capacity, from small to large.

        `footprint` is in bytes, and that of the whole program.
        """
        result = [0.0] * len(capacities)
        if access.array_bytes == access.itemsize:
            return result
        for index, capacity in enumerate(capacities):
            if footprint <= capacity:
                break
            # Lines are reused across the iterations of the outermost loop whose body fits.
            result[index] = access.new_lines[-1]
            for level, lines in zip(at.levels, access.new_lines, strict=False):
                if self.iteration_bytes(level) <= capacity:
                    result[index] = min(lines * level.entries / at.runs, result[index])
                    break
        return result
