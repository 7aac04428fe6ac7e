"""A loop tree as tables of numbers: a row for each loop, and on request for each statement and access.

The trees of one search have most of their top-level nests in common, so a nest's rows are kept.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from hotloop.codegen.c.calls import Lowering
from hotloop.codegen.gcc_workarounds import masks_wrongly
from hotloop.costmodel import estimate
from hotloop.costmodel.details import access_features, group_of, statement_features
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.memory import LINE, Memory
from hotloop.costmodel.plugins import FEATURES
from hotloop.costmodel.position import Position
from hotloop.costmodel.rows import Rows, Surroundings, between_threads
from hotloop.costmodel.statements import Region, Statement, collect
from hotloop.support.errors import HotloopError
from hotloop.tree.affine import sub
from hotloop.tree.dependences import question
from hotloop.tree.expr import ONE, ZERO, Load, UnsupportedError
from hotloop.tree.memo import Answers
from hotloop.tree.nodes import Array, Assign, Body, Call, Let, Loop, Tree
from hotloop.tree.pruning import prune
from hotloop.tree.walk import walk, written

_KEPT_NESTS = 2000


@dataclass(frozen=True)
class Features:
    """Loops are in program order, after a first row for the program itself.

    Statements outside all loops, such as a library call, have a row too.
    """

    loops: np.ndarray
    seconds: np.ndarray
    """The estimate for each loop's own statements, by `estimate.CAUSES`."""
    parents: np.ndarray
    """The row of the loop around each loop; -1 for the program."""
    nests: np.ndarray
    """The position of each row's top-level statement; -1 for the program."""
    statements: np.ndarray
    statement_loops: np.ndarray
    accesses: np.ndarray
    access_statements: np.ndarray


class _Nest:
    """What one top-level statement tells by itself."""

    def __init__(
        self, tree: Tree, body: Body, start: Position, symbols: Mapping[str, int], threads: int
    ) -> None:
        if any(isinstance(node, Call) for node, _ in walk(body)):
            with suppress(UnsupportedError):  # Most calls become loops in the C that is measured.
                body = (lowering := Lowering(tree, overlapping=False)).body(body)
                tree = lowering.tree
        self.memory = Memory(tree, symbols)
        self.root = collect(body, self.memory, threads, start)
        self.regions = list(self.root.walk())[not self.root.statements :]
        self.branches_kept = masks_wrongly(body)
        self.forks = any(level.parallel for region in self.regions for level in region.inside.levels)
        maps = (
            region.node for region in self.regions if isinstance(region.node, Loop) and region.node.parallel
        )
        self.private = {name for loop in maps for name in loop.private}
        self.splits: dict[str, set[float | None]] = defaultdict(set)
        """For each array, the values of `between_threads`."""
        for each in (each for region in self.regions for each in region.statements):
            for access in each.accesses:
                self.splits[access.array].add(between_threads(access, each))
        self._tables: dict[Surroundings, tuple[np.ndarray, np.ndarray]] = {}

    def tables(self, hardware: Hardware, around: Surroundings) -> tuple[np.ndarray, np.ndarray]:
        around = replace(around, handed_over=around.handed_over.intersection(self.splits))
        if around not in self._tables:
            self._tables[around] = _tables(Rows(self.memory, hardware, around), self.regions)
        return self._tables[around]


class Featuriser:
    """For the schedules of one program, at given sizes on one machine."""

    def __init__(self, symbols: Mapping[str, int], hardware: Hardware) -> None:
        self.symbols, self.hardware = symbols, hardware
        self._known = Answers[_Nest](_KEPT_NESTS)

    def __call__(self, tree: Tree, details: bool = True) -> Features:
        """Without `details` there are no rows for statements and accesses."""
        changed = written(tree.body)
        nests = self._nests(tree, {name: n for name, n in self.symbols.items() if name not in changed})
        lines: dict[str, float] = defaultdict(float)
        splits: dict[str, set[float | None]] = defaultdict(set)
        for nest in nests:
            for name, count in nest.memory.program.iteration_lines.items():
                lines[name] = max(lines[name], count)
            for name, own in nest.splits.items():
                splits[name] |= own
        # What one thread wrote moves between the cores' caches. That includes the caller's inputs.
        given = {name: {None} for name, array in tree.arrays.items() if array.role == "argument"}
        moving = frozenset(name for name in changed if len(splits[name].union(given.get(name, ()))) > 1)
        forks, kept = any(nest.forks for nest in nests), any(nest.branches_kept for nest in nests)
        around = Surroundings(LINE * sum(lines.values()), forks, kept, moving)

        memory, root = Memory(tree, self.symbols), Region(None, Position.start(self.symbols))
        tables = [_tables(Rows(memory, self.hardware, around), [root])]
        tables += (nest.tables(self.hardware, around) for nest in nests if nest.regions)
        loops, seconds = map(np.concatenate, zip(*tables, strict=True))
        shared = set(lines).difference(*(nest.private for nest in nests))
        seconds[0, estimate.CAUSES.index("heap")] = 1e-9 * estimate.allocations(tree, shared)
        return Features(loops, seconds, *_structure(nests, details))

    def _nests(self, tree: Tree, fixed: Mapping[str, int]) -> list[_Nest]:
        at, lets, found = Position.start(self.symbols), tuple[Let, ...](), []
        settings = tree.specialized, tree.vector_math, tuple(fixed)
        for node in tree.body:

            def analysed(body: Body = (node,), at: Position = at) -> _Nest:
                return _Nest(tree, prune(body, fixed), at, self.symbols, self.hardware.threads)

            found.append(self._known.of((question(tree, (), (node,)), lets, settings), analysed))
            if isinstance(node, Let):
                at, lets = at.after(node), (*lets, node)
        return found


def _tables(rows: Rows, regions: Sequence[Region]) -> tuple[np.ndarray, np.ndarray]:
    described = list(map(rows.describe, regions))
    for name in FEATURES:
        if any(list(groups[name]) != feature_groups()[name] for groups, _ in described):
            raise HotloopError(f"The features `{name}` have to give the same names for every loop.")
    loops = [[value for group in groups.values() for value in group.values()] for groups, _ in described]
    seconds = [[1e-9 * min(own.get(cause, 0), 1e30) for cause in estimate.CAUSES] for _, own in described]
    return np.array(loops, "f4"), np.array(seconds, "f4")


def _structure(nests: Sequence[_Nest], details: bool) -> list[np.ndarray]:
    """The fields of `Features` from `parents` on."""
    parents, positions, statements = [-1], [-1], list[tuple[Statement, int]]()
    for position, nest in enumerate(nests):
        rows = {region: row for row, region in enumerate(nest.regions, len(parents))}
        parents += (rows.get(region.parent or nest.root, 0) * (region is not nest.root) for region in rows)
        positions += [position] * len(rows)
        statements += ((each, row) for region, row in rows.items() if details for each in region.statements)
    accesses = [
        (access_features(access, each.at), number)
        for number, (each, _) in enumerate(statements)
        for access in each.accesses
        if access.array_bytes > access.itemsize
    ]
    return [
        np.array(parents, "i4"),
        np.array(positions, "i4"),
        np.array([list(statement_features(each).values()) for each, _ in statements], "f4"),
        np.array([row for _, row in statements], "i4"),
        np.array([list(row.values()) for row, _ in accesses], "f4"),
        np.array([number for _, number in accesses], "i4"),
    ]


def feature_groups() -> dict[str, list[str]]:
    """The columns of the loops' table, by group."""
    return _names(tuple(FEATURES.values()))[0]


def feature_names(without: Collection[str] = ()) -> dict[str, list[str]]:
    """The columns of each table, except for those of some groups."""
    groups, others = _names(tuple(FEATURES.values()))
    return {"loops": [name for group in groups if group not in without for name in groups[group]]} | {
        table: [name for name in names if group_of(table, name) not in without]
        for table, names in others.items()
    }


@cache
def _names(plugins: tuple) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    element = Load("a", (ZERO,))
    tree = Tree("names", {"a": Array("float64", (sub(3, 1),), "argument")}, {}, (Assign(element, ONE),))
    nest = _Nest(tree, tree.body, Position.start({}), {}, 1)
    groups, _ = Rows(nest.memory, Hardware(1), Surroundings(0, False, False, frozenset())).describe(nest.root)
    (statement,) = nest.root.statements
    return {name: list(group) for name, group in groups.items()}, {
        "statements": list(statement_features(statement)),
        "accesses": list(access_features(statement.accesses[0], statement.at)),
    }
