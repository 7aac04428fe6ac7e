"""A loop tree as a plain tree of numbers.

The features describe what the transformed program does and never name the action that made it so. A new
action therefore needs no change here. Vectors have fixed widths; lists of accesses and children do not.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypedDict

from hotloop.model import estimate
from hotloop.model.memory import LINE, Access, Memory, itemsize
from hotloop.model.position import IRREGULAR, Position
from hotloop.model.statements import OPERATIONS, Statement, describe, mark_chains
from hotloop.tree.affine import terms
from hotloop.tree.expr import ONE, op
from hotloop.tree.nodes import Body, Call, If, Let, Loop, Node, Tree, While

VERSION = 1
"""Raise it when a feature changes its meaning: models trained on other features are refused."""
ACCESS_WIDTH, STATEMENT_WIDTH, BLOCK_WIDTH = 18, 36, 15


class Leaf(TypedDict):
    features: list[float]
    accesses: list[list[float]]
    estimate: float
    """Log seconds over the whole program."""


class Block(TypedDict):
    """A loop, a branch or the program."""

    features: list[float]
    statements: list[Leaf]
    blocks: list["Block"]
    estimate: float
    """Log seconds of its own overhead, without its body."""


@dataclass
class _Region:
    node: Node | None
    inside: Position
    statements: list[Statement]
    regions: list["_Region"]


def featurise(tree: Tree, symbols: Mapping[str, int], threads: int) -> Block:
    memory = Memory(tree, symbols)
    start = Position.start(symbols)
    root = _Region(None, start, [], [])
    _collect(tree.body, start, root, memory, threads)
    block = _block(root, memory, threads)
    for name in memory.program.iteration_lines:
        if name in tree.arrays and tree.arrays[name].role == "temporary":
            block["statements"].append(_allocation(memory.layout(name)[1]))
    return block


def _collect(body: Body, at: Position, region: _Region, memory: Memory, threads: int) -> None:
    for node in body:
        if isinstance(node, Loop):
            inner = _Region(node, at.enter(node, threads), [], [])
            _collect(node.body, inner.inside, inner, memory, threads)
            mark_chains(inner.statements, innermost=not inner.regions)
        elif isinstance(node, While):
            inner = _Region(node, at.repeat(), [], [])
            inner.statements.append(describe(node, inner.inside, memory))
            _collect(node.body, inner.inside, inner, memory, threads)
        elif isinstance(node, If):
            inner = _Region(node, at, [describe(node, at, memory)], [])
            for branch in (node.body, node.orelse):
                _collect(branch, replace(at, runs=at.runs / 2), inner, memory, threads)
        else:
            region.statements.append(describe(node, at, memory))
            at = at.after(node) if isinstance(node, Let) else at
            continue
        region.regions.append(inner)


@lru_cache(4096)
def _size(value: float) -> float:
    """Brings counts from one to billions into the range that the network's layers expect."""
    return math.log2(1 + min(abs(value), 2.0**40)) / 10


def _log_seconds(nanoseconds: float) -> float:
    return math.log(min(max(nanoseconds, 1e-6), 1e30) * 1e-9)


def _block(region: _Region, memory: Memory, threads: int) -> Block:
    node, at = region.node, region.inside
    features = [0.0] * BLOCK_WIDTH
    overhead = estimate.PROGRAM_CALL
    if isinstance(node, If):
        features[:2] = 1.0, _size(at.runs)
        overhead = estimate.LOOP_START * at.runs / estimate.sharing(at, threads)
    elif node is not None:
        level = at.levels[-1]
        fixed = isinstance(node, Loop) and set(terms(op("-", node.stop, node.start))) <= {ONE}
        features[1:] = (
            _size(level.entries),
            isinstance(node, While),
            _size(level.trips),
            1 / max(level.trips, 1),
            fixed,
            _size(node.step) if isinstance(node, Loop) else 0.0,
            level.parallel,
            isinstance(node, Loop) and node.parallel,
            math.log2(estimate.sharing(at, threads)),
            not region.regions,
            _size(len(region.statements)),
            _size(len(region.regions)),
            _size(memory.iteration_bytes(level)),
            _size(LINE * sum(sum(parts.values()) for parts in level.lines.values())),
        )
        start = (
            estimate.FORK_AND_JOIN if level.parallel else estimate.LOOP_START / estimate.sharing(at, threads)
        )
        overhead = level.entries * start
    return {
        "features": list(map(float, features)),
        "statements": [_leaf(statement, memory, threads) for statement in region.statements],
        "blocks": [_block(inner, memory, threads) for inner in region.regions],
        "estimate": _log_seconds(overhead),
    }


def _leaf(statement: Statement, memory: Memory, threads: int) -> Leaf:
    at, node = statement.at, statement.node
    misses = [memory.misses(access, at) for access in statement.accesses]
    compute, traffic = estimate.compute_ns(statement), estimate.memory_ns(statement, misses)
    sharing = estimate.sharing(at, threads)
    shared = next((depth for depth, level in enumerate(at.levels) if level.parallel), None)
    trips = [1.0, 1.0, 1.0] + [level.trips for level in at.levels]
    call = node if isinstance(node, Call) else None
    features = [
        0.0,  # An allocation, and its size.
        0.0,
        isinstance(node, Let),
        isinstance(node, If | While),
        call is not None,
        call is not None and estimate.uses_library(call),
        call is not None and call.kind == "Reduce",
        _size(estimate.call_work(statement)) if call else 0.0,
        *(4 * _size(statement.operations[kind]) for kind in OPERATIONS),
        statement.reduction,
        statement.recurrence,
        statement.atomic,
        statement.vectorisable,
        itemsize(statement.dtype) / 8,
        statement.dtype.startswith(("float", "complex")),
        _size(len(at.levels)),
        _size(at.runs),
        *map(_size, trips[-3:]),
        1 / max(trips[-1], 1),
        math.log2(threads),
        math.log2(sharing),
        shared == len(at.levels) - 1,
        0.0 if shared is None else _size(at.runs / at.levels[shared].entries),
        _size(memory.iteration_bytes(memory.program)),
        _size(100 * compute),
        _size(100 * traffic),
        traffic / (compute + traffic),
    ]
    return {
        "features": list(map(float, features)),
        "accesses": [
            _access(access, missed, shared)
            for access, missed in zip(statement.accesses, misses, strict=True)
            if access.array_bytes > access.itemsize  # Scalars live in registers.
        ],
        "estimate": _log_seconds(at.runs * (compute + traffic) / sharing),
    }


def _access(access: Access, misses: list[float], shared: int | None) -> list[float]:
    inner = access.inner_stride
    regular = abs(inner) < IRREGULAR
    outer = access.strides[-2] / access.itemsize if len(access.strides) > 1 else 0.0
    between_threads = None if shared is None else abs(access.strides[shared])
    features = [
        access.written,
        access.itemsize / 8,
        _size(access.array_bytes),
        inner == 0,
        abs(inner) == 1,
        inner < 0,
        not regular,
        _size(inner) if regular else 0.0,
        regular and inner != 0 and inner * access.itemsize % 1024 == 0,  # Falls on few cache sets.
        outer == 0,
        abs(outer) == 1,
        between_threads == 0,
        between_threads is not None and 0 < between_threads < LINE,
        access.new_lines[0] == 0,
        _size(access.new_lines[max(len(access.strides) - 1, 0)]),
        *(_size(LINE * count) for count in misses),
    ]
    return list(map(float, features))


def _allocation(size: int) -> Leaf:
    features = [1.0, _size(size)] + [0.0] * (STATEMENT_WIDTH - 2)
    nanoseconds = estimate.ALLOCATION + estimate.ALLOCATED_BYTE * size
    return {"features": features, "accesses": [], "estimate": _log_seconds(nanoseconds)}
