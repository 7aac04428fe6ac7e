"""Tiramisu's recursive network, with a head on every node instead of one on the root.

Each head scales the estimated time of its node, and times add up towards the root. An untrained network
therefore gives the plain estimate, and a program of a hundred nests is no further from the training set
than its nests are.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from hotloop.model.batch import Batch, Children, Group
from hotloop.model.features import ACCESS_WIDTH, BLOCK_WIDTH, STATEMENT_WIDTH

_MAX_CORRECTION = 4.0
"""In log seconds, per node: bounds the harm of features far outside the training set."""


def _mlp(inputs: int, width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 2 * width), nn.ELU(), nn.Dropout(dropout), nn.Linear(2 * width, width), nn.ELU()
    )


def _head(inputs: int, outputs: int) -> nn.Linear:
    head = nn.Linear(inputs, outputs)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return head


def _bounded(correction: Tensor) -> Tensor:
    return _MAX_CORRECTION * torch.tanh(correction / _MAX_CORRECTION)


def _summarise(lstm: nn.LSTM, embeddings: Tensor, children: Children) -> Tensor:
    """The LSTM's state after each parent's last child; zero for a parent without any."""
    parents, longest = children.rows.shape
    if not longest:
        return embeddings.new_zeros(parents, lstm.hidden_size)
    states, _ = lstm(embeddings[children.rows])
    return states[torch.arange(parents), children.counts - 1] * (children.counts > 0)[:, None]


class Network(nn.Module):
    def __init__(self, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.width = width
        self.access = _mlp(ACCESS_WIDTH, width, dropout)
        self.statement = _mlp(STATEMENT_WIDTH + width, width, dropout)
        self.over_statements = nn.LSTM(width, width, batch_first=True)
        self.over_blocks = nn.LSTM(width, width, batch_first=True)
        self.block = _mlp(BLOCK_WIDTH + 2 * width, width, dropout)
        self.statement_head = _head(width, 1)
        self.block_head = _head(width, 2)
        self.call_correction = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Log seconds of each tree, and the mean square of the corrections behind them."""
        count = len(batch.statements)
        pooled = torch.zeros(count, self.width).index_add(0, batch.owners, self.access(batch.accesses))
        pooled = pooled / torch.bincount(batch.owners, minlength=count).clamp(min=1).sqrt()[:, None]
        embedded = self.statement(torch.cat([batch.statements, pooled], dim=1))
        corrections = [_bounded(self.statement_head(embedded))[:, 0]]

        blocks, block_times = torch.zeros(1, self.width), torch.tensor([-math.inf])
        statements = torch.cat([blocks, embedded])
        statement_times = torch.cat([block_times, batch.estimates + corrections[0]])

        def total(group: Group, overhead: Tensor) -> Tensor:
            own = (group.estimates + overhead)[:, None]
            parts = own, statement_times[group.statements.rows], block_times[group.blocks.rows]
            return torch.cat(parts, dim=1).logsumexp(dim=1)

        for group in batch.groups:
            own = _summarise(self.over_statements, statements, group.statements)
            inner = _summarise(self.over_blocks, blocks, group.blocks)
            embedded = self.block(torch.cat([group.features, own, inner], dim=1))
            overhead, scale = _bounded(self.block_head(embedded)).unbind(dim=1)
            # Scales multiply down a nest, so each is kept small.
            block_times = torch.cat([block_times, total(group, overhead) + scale / 4])
            blocks = torch.cat([blocks, embedded])
            corrections.append(scale)
        squares = torch.cat(corrections).square()
        return total(batch.roots, self.call_correction), squares.sum() / max(len(squares), 1)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keeps sums in one order, and leaves no OpenMP threads spinning beside a measurement."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
