"""Trees of any shapes as a few tensors, so that the recursive network runs level by level."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hotloop.costmodel.features import Features


@dataclass(frozen=True)
class Children:
    rows: Tensor
    """One line per parent, padded with row 0, which stands for no node."""
    counts: Tensor


@dataclass(frozen=True)
class Group:
    """Loops whose children are all in earlier groups."""

    features: Tensor
    statements: Children
    loops: Children


@dataclass(frozen=True)
class Batch:
    statements: Tensor
    accesses: Tensor
    owners: Tensor
    """The statement of each access."""
    groups: list[Group]
    roots: Tensor
    estimates: Tensor
    """Log seconds of each tree."""


def make_batch(trees: Sequence[Features], columns: Mapping[str, list[int]]) -> Batch:
    def table(name: str) -> Tensor:
        parts = [getattr(tree, name)[:, columns[name]] for tree in trees if len(getattr(tree, name))]
        return torch.from_numpy(np.concatenate([np.zeros((0, len(columns[name])), "f4"), *parts]))

    def pointers(name: str, target: str) -> np.ndarray:
        starts = np.cumsum([0, *(len(getattr(tree, target)) for tree in trees)])
        own = [getattr(tree, name) for tree in trees]
        return np.concatenate(
            [np.where(rows < 0, -1, rows + at) for rows, at in zip(own, starts, strict=False)]
        )

    features, parents = table("loops"), pointers("parents", "loops")
    statements: list[list[int]] = [[] for _ in parents]
    for row, loop in enumerate(pointers("statement_loops", "loops"), start=1):
        statements[loop].append(row)
    children: list[list[int]] = [[] for _ in parents]
    heights = [0] * len(parents)
    levels: dict[tuple[int, int], list[int]] = defaultdict(list)
    for loop in reversed(range(len(parents))):
        # Long bodies get groups of their own, so that the many short ones are not padded to match.
        levels[heights[loop], max(len(statements[loop]), len(children[loop])).bit_length() // 4].append(loop)
        if (parent := parents[loop]) >= 0:
            children[parent].insert(0, loop)
            heights[parent] = max(heights[parent], heights[loop] + 1)
    ordered = [levels[key] for key in sorted(levels)]
    rows = {loop: row for row, loop in enumerate((loop for level in ordered for loop in level), start=1)}
    groups = [
        Group(
            features[level],
            _children([statements[loop] for loop in level]),
            _children([[rows[child] for child in children[loop]] for loop in level]),
        )
        for level in ordered
    ]
    return Batch(
        table("statements"),
        table("accesses"),
        torch.from_numpy(pointers("access_statements", "statements").astype("i8")),
        groups,
        torch.tensor([rows[loop] for loop in np.flatnonzero(parents < 0).tolist()]),
        torch.tensor([float(np.log(tree.seconds.sum())) for tree in trees]),
    )


def _children(lists: list[list[int]]) -> Children:
    rows = np.zeros((len(lists), max(map(len, lists))), dtype=np.int64)
    for line, children in zip(rows, lists, strict=True):
        line[: len(children)] = children
    return Children(torch.from_numpy(rows), torch.tensor([len(children) for children in lists]))
