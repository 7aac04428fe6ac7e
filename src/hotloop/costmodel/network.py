"""The networks in torch. Each gives the log seconds of a batch of trees, for each of its members."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, silu

from hotloop.costmodel import additive
from hotloop.costmodel.additive import Loops
from hotloop.costmodel.batch import Batch, Children, make_batch
from hotloop.costmodel.estimate import CAUSES
from hotloop.costmodel.features import Features
from hotloop.costmodel.plugins import NETWORKS
from hotloop.support.errors import HotloopError

Columns = dict[str, list[int]]
"""For each table of features, the columns that a network takes."""


def _bounded(correction: Tensor) -> Tensor:
    return additive.MAX_CORRECTION * torch.tanh(correction / additive.MAX_CORRECTION)


class Times(NamedTuple):
    """The members lie along the first axis."""

    trees: Tensor
    """Logarithms of seconds."""
    loops: Tensor | None = None
    """In seconds, from a network that tells them apart."""


class PerLoop(nn.Module):
    """A network that scales the estimate of each loop, cause by cause. The loops' times add up.

    A subclass makes its layers in `build`, and runs them in `corrections`.
    """

    needs_details = False

    def __init__(self, columns: Columns, width: int, members: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.columns, self.width, self.members, self.dropout = columns["loops"], width, members, dropout
        for name in ("low", "high", "mean", "scale"):
            self.register_buffer(name, torch.full([len(self.columns)], float(name == "scale")))
        self.build(len(self.columns), len(CAUSES))

    def build(self, inputs: int, outputs: int) -> None:
        raise NotImplementedError

    def corrections(self, features: Tensor) -> Tensor:
        """From a standardised row for each loop to the logarithm of a factor for each loop and cause.

        Several members lie along a further, first axis.
        """
        raise NotImplementedError

    def meet(self, programs: Iterable[Sequence[Features]], first: bool) -> None:
        """Widens the range of the inputs to that of these trees. The first ones also give their scale."""
        low, high = self.get_buffer("low"), self.get_buffer("high")
        if first:
            low.fill_(torch.inf)
            high.fill_(-torch.inf)
        count, sums = 0, torch.zeros(2, len(self.columns), dtype=torch.float64)
        for trees in programs:
            values = torch.from_numpy(self.batch(trees).features)
            low.copy_(values.amin(0).minimum(low))
            high.copy_(values.amax(0).maximum(high))
            count += len(values)
            sums += torch.stack([values.double().sum(0), values.double().square().sum(0)])
        if first:
            mean, squares = sums / count
            self.get_buffer("mean").copy_(mean)
            self.get_buffer("scale").copy_((squares - mean.square()).clamp(min=0.15**2).sqrt())

    def batch(self, trees: Sequence[Features]) -> Loops:
        loops = Loops.of(trees)
        return replace(loops, features=loops.features[:, self.columns])

    def forward(self, loops: Loops) -> Times:
        values = torch.from_numpy(loops.features).clamp(self.get_buffer("low"), self.get_buffer("high"))
        values = (values - self.get_buffer("mean")) / self.get_buffer("scale")
        factors = _bounded(self.corrections(values)).exp().reshape(-1, *loops.seconds.shape)
        times = (factors * torch.from_numpy(loops.seconds)).sum(2)
        totals = times.new_zeros(len(times), loops.count).index_add(1, torch.from_numpy(loops.owners), times)
        return Times(totals.log(), times)


class Additive(PerLoop):
    """See `hotloop.costmodel.additive`."""

    def build(self, inputs: int, outputs: int) -> None:
        for name, shape in additive.shapes(inputs, self.width, self.members).items():
            if len(shape) > 1:
                spread = shape[1] ** -0.5 if name in ("weight0", "weight1") else 0
                self.register_parameter(name, nn.Parameter(spread * torch.randn(shape)))

    def meet(self, programs: Iterable[Sequence[Features]], first: bool) -> None:
        """An input that never varied still has its random weights, which must not sway a trained model."""
        if not first:
            self.get_parameter("weight0").data[:, self.get_buffer("low") == self.get_buffer("high")] = 0
        super().meet(programs, first)

    def corrections(self, features: Tensor) -> Tensor:
        values = features.expand(self.members, -1, -1)
        for n in range(additive.LAYERS):
            values = torch.baddbmm(self.get_parameter(f"bias{n}"), values, self.get_parameter(f"weight{n}"))
            if n < additive.LAYERS - 1:
                values = silu(values)
            if n == additive.LAYERS - 2:
                values = dropout(values, self.dropout, self.training)
        return values


def _mlp(inputs: int, width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 2 * width), nn.ELU(), nn.Dropout(dropout), nn.Linear(2 * width, width), nn.ELU()
    )


def _summarise(lstm: nn.LSTM, embeddings: Tensor, children: Children) -> Tensor:
    """The LSTM's state after each parent's last child; zero for a parent without any."""
    parents, longest = children.rows.shape
    if not longest:
        return embeddings.new_zeros(parents, lstm.hidden_size)
    states, _ = lstm(embeddings[children.rows])
    return states[torch.arange(parents), children.counts - 1] * (children.counts > 0)[:, None]


class Recursive(nn.Module):
    """Tiramisu's network. Its one head, on the root, scales the whole program's estimate."""

    needs_details = True

    def __init__(self, columns: Columns, width: int, members: int = 1, dropout: float = 0.0) -> None:
        super().__init__()
        self.columns, self.width = columns, width
        self.access = _mlp(len(columns["accesses"]), width, dropout)
        self.statement = _mlp(len(columns["statements"]) + width, width, dropout)
        self.over_statements = nn.LSTM(width, width, batch_first=True)
        self.over_loops = nn.LSTM(width, width, batch_first=True)
        self.loop = _mlp(len(columns["loops"]) + 2 * width, width, dropout)
        self.head = nn.Linear(width, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def meet(self, programs: Iterable[Sequence[Features]], first: bool) -> None:
        """It takes the features as they are."""

    def batch(self, trees: Sequence[Features]) -> Batch:
        return make_batch(trees, self.columns)

    def forward(self, batch: Batch) -> Times:
        count, nothing = len(batch.statements), torch.zeros(1, self.width)
        pooled = torch.zeros(count, self.width).index_add(0, batch.owners, self.access(batch.accesses))
        pooled = pooled / torch.bincount(batch.owners, minlength=count).clamp(min=1).sqrt()[:, None]
        statements = torch.cat([nothing, self.statement(torch.cat([batch.statements, pooled], dim=1))])
        loops = nothing
        for group in batch.groups:
            own = _summarise(self.over_statements, statements, group.statements)
            inner = _summarise(self.over_loops, loops, group.loops)
            loops = torch.cat([loops, self.loop(torch.cat([group.features, own, inner], dim=1))])
        return Times((batch.estimates + _bounded(self.head(loops[batch.roots]))[:, 0])[None])


Network = PerLoop | Recursive


def architecture(name: str) -> type[Network]:
    kind = {"additive": Additive, "tiramisu": Recursive, **NETWORKS}[name]
    if not (isinstance(kind, type) and issubclass(kind, PerLoop | Recursive)):
        raise HotloopError(f"The network `{name}` has to derive from {__name__}.PerLoop or Recursive.")
    return kind


def weights_of(network: Network) -> dict[str, np.ndarray]:
    return {name: value.numpy().copy() for name, value in network.state_dict().items()}


@contextmanager
def one_thread() -> Iterator[None]:
    """Keeps sums in one order, and leaves no OpenMP threads spinning beside a measurement."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
