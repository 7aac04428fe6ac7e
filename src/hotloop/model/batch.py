"""Feature trees of any shapes as a few tensors, so that the network runs level by level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hotloop.model.features import ACCESS_WIDTH, BLOCK_WIDTH, STATEMENT_WIDTH, Block, Leaf


@dataclass(frozen=True)
class Children:
    rows: Tensor
    """One line per parent, padded with row 0, which stands for no node."""
    counts: Tensor


@dataclass(frozen=True)
class Group:
    """Blocks whose children are all in earlier groups."""

    features: Tensor
    estimates: Tensor
    statements: Children
    blocks: Children


@dataclass(frozen=True)
class Batch:
    statements: Tensor
    estimates: Tensor
    accesses: Tensor
    owners: Tensor
    """The statement of each access."""
    groups: list[Group]
    roots: Group


@dataclass
class _Pending:
    block: Block
    statements: range
    blocks: list["_Pending"]
    height: int
    row: int = 0


def make_batch(trees: Sequence[Block]) -> Batch:
    leaves: list[Leaf] = []
    levels: dict[tuple[int, int], list[_Pending]] = {}

    def visit(block: Block) -> _Pending:
        inner = [visit(child) for child in block["blocks"]]
        for child in inner:
            # Long bodies get groups of their own, so that the many short ones are not padded to match.
            width = max(len(child.statements), len(child.blocks)).bit_length() // 4
            levels.setdefault((child.height, width), []).append(child)
        rows = range(len(leaves) + 1, len(leaves) + 1 + len(block["statements"]))
        leaves.extend(block["statements"])
        return _Pending(block, rows, inner, 1 + max((child.height for child in inner), default=0))

    roots = [visit(tree) for tree in trees]
    ordered = [levels[key] for key in sorted(levels)]
    for row, pending in enumerate((pending for level in ordered for pending in level), start=1):
        pending.row = row
    return Batch(
        _matrix([leaf["features"] for leaf in leaves], STATEMENT_WIDTH),
        torch.tensor([leaf["estimate"] for leaf in leaves]),
        _matrix([access for leaf in leaves for access in leaf["accesses"]], ACCESS_WIDTH),
        torch.tensor([row for row, leaf in enumerate(leaves) for _ in leaf["accesses"]], dtype=torch.long),
        [_group(level) for level in ordered],
        _group(roots),
    )


def _matrix(rows: list[list[float]], width: int) -> Tensor:
    return torch.from_numpy(np.array(rows, dtype=np.float32).reshape(len(rows), width))


def _children(lists: list[Sequence[int]]) -> Children:
    rows = np.zeros((len(lists), max(map(len, lists))), dtype=np.int64)
    for line, children in zip(rows, lists, strict=True):
        line[: len(children)] = children
    return Children(torch.from_numpy(rows), torch.tensor([len(children) for children in lists]))


def _group(level: list[_Pending]) -> Group:
    return Group(
        _matrix([pending.block["features"] for pending in level], BLOCK_WIDTH),
        torch.tensor([pending.block["estimate"] for pending in level]),
        _children([pending.statements for pending in level]),
        _children([[child.row for child in pending.blocks] for pending in level]),
    )
