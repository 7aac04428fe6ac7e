"""Fits a network to measured times, from scratch or from a trained model."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from hotloop.costmodel.additive import Loops
from hotloop.costmodel.examples import Example
from hotloop.costmodel.features import feature_names
from hotloop.costmodel.hardware import ranges_of
from hotloop.costmodel.network import Network, one_thread, weights_of
from hotloop.costmodel.predict import CostModel, Design
from hotloop.costmodel.spool import Spool
from hotloop.support.errors import HotloopError

_ROWS_PER_BATCH = 128
# Search needs the differences between one program's schedules. Absolute times matter less, but they
# teach which nest of a program is the hot one.
_ABSOLUTE_WEIGHT = 0.2
_FOCUS = 2.0
"""How fast a schedule's weight falls with its log distance from the best. A search chooses among the good."""
_NEST_WEIGHT = 0.5
_WEIGHT_DECAY = 0.1
_GENTLE = 0.05
"""The share of the learning rate with which a trained model usually goes on."""
_CLEARLY_LESS = 0.97
"""The full rate forgets more of what a model knew, so it has to lower the validation loss by this factor."""
_CLEAR = 0.15
"""In log seconds: a difference at which the ranking loss starts to trust an order."""


@dataclass(frozen=True)
class Settings:
    architecture: str = "additive"
    epochs: int = 60
    width: int = 32
    members: int = 1
    learning_rate: float = 0.004
    dropout: float = 0.1
    ranking_weight: float = 0.0
    without: Collection[str] = ()
    """Groups of features."""
    seed: int = 0


@dataclass(frozen=True)
class _Lesson:
    batch: Any
    log_seconds: Tensor
    pairs: Tensor
    """Every two rows of one program."""
    weights: Tensor
    """Of the pairs."""
    nests: "_Nests | None"


class _Nests(NamedTuple):
    """The top-level statements whose own times were measured."""

    loops: Tensor
    owners: Tensor
    """The nest of each of those loops."""
    trees: Tensor
    shares: Tensor
    """Of each nest in its tree's time."""


def train(
    training: Sequence[Example],
    validation: Sequence[Example],
    settings: Settings,
    start: CostModel | None = None,
    scratch: Path | None = None,
) -> tuple[CostModel, pd.DataFrame]:
    """The model of the epoch with the least validation loss, and the curve.

    One batch is in memory at a time. The others wait in the folder `scratch`.
    """
    if not training:
        raise HotloopError(
            "No training program has a verified measurement. Raise generator.programs in the config, "
            "or look for the cause in the dataset's status and reason columns."
        )
    if not validation:
        raise HotloopError(
            "No program is left to choose the epoch. Raise generator.programs or model.validation_share."
        )
    full = _fit(training, validation, settings, start, scratch)
    if start is None:
        return full
    slowly = replace(settings, learning_rate=_GENTLE * settings.learning_rate)
    gentle = _fit(training, validation, slowly, start, scratch)
    return (
        full
        if full[1]["validation_loss"].min() < _CLEARLY_LESS * gentle[1]["validation_loss"].min()
        else gentle
    )


def _fit(
    training: Sequence[Example],
    validation: Sequence[Example],
    settings: Settings,
    start: CostModel | None,
    scratch: Path | None,
) -> tuple[CostModel, pd.DataFrame]:
    members = 1 if settings.architecture == "tiramisu" else settings.members
    design = Design(settings.architecture, settings.width, members, feature_names(settings.without))
    design = start.design if start else design
    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = design.network(start.weights if start else None, settings.dropout)
        lessons, checks = (Spool(scratch, _lessons(network, each)) for each in (training, validation))
        curve = [(0, _mean_loss(network, lessons), _mean_loss(network, checks))]
        best_epoch, best = 0, weights_of(network)
        network.meet((example.features for example in training), first=start is None)
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        steps = max(settings.epochs * len(lessons), 10)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings.learning_rate, total_steps=steps)
        for epoch in range(1, settings.epochs + 1):
            network.train()
            total, rows = 0.0, 0
            for index in torch.randperm(len(lessons)).tolist():
                lesson = lessons[index]
                predicted, loops = network(lesson.batch)
                loss = _loss(predicted, lesson)
                total += loss.item() * len(lesson.log_seconds)
                rows += len(lesson.log_seconds)
                if settings.ranking_weight:
                    loss = loss + settings.ranking_weight * _ranking_loss(predicted, lesson)
                if lesson.nests:
                    loss = loss + _NEST_WEIGHT * _nest_loss(predicted, loops, lesson.nests)
                optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                optimiser.step()
                schedule.step()
            curve.append((epoch, total / rows, _mean_loss(network, checks)))
            if curve[epoch][2] < curve[best_epoch][2]:
                best_epoch, best = epoch, weights_of(network)
    table = pd.DataFrame(curve, columns=["epoch", "training_loss", "validation_loss"])
    # Also where no epoch did better, since that says that the start suits these machines.
    ranges = ranges_of((example.hardware for example in training), start.trained_on if start else {})
    return CostModel(design, best, ranges), table.assign(chosen=table["epoch"] == best_epoch)


def _lessons(network: Network, examples: Sequence[Example]) -> Iterator[_Lesson]:
    """Batches of whole programs, made once: building one costs more than a step on it."""
    group: list[Example] = []
    for index in torch.randperm(len(examples)).tolist():
        group.append(examples[index])
        if sum(len(example.seconds) for example in group) >= _ROWS_PER_BATCH:
            yield _lesson(network, group)
            group = []
    if group:
        yield _lesson(network, group)


def _lesson(network: Network, group: list[Example]) -> _Lesson:
    programs = torch.tensor([number for number, example in enumerate(group) for _ in example.seconds])
    batch = network.batch([features for example in group for features in example.features])
    shares = [own for example in group for own in example.nests or [np.zeros(0)] * len(example.seconds)]
    times = [torch.tensor(example.seconds).log() for example in group]
    pairs = (programs[:, None] == programs).triu(1).nonzero().T
    weights = torch.cat([1 / (1 + _FOCUS * (own - own.min())) for own in times])[pairs].prod(0)
    return _Lesson(
        batch,
        torch.cat(times),
        pairs,
        weights / weights.mean(),
        _nests(batch, shares) if isinstance(batch, Loops) else None,
    )


def _nests(loops: Loops, shares: Sequence[np.ndarray]) -> _Nests | None:
    counts = np.array([len(own) for own in shares])
    rows = np.flatnonzero((loops.nests >= 0) & (counts[loops.owners] > 1))
    if not len(rows):
        return None
    places = (np.cumsum(counts) - counts)[loops.owners[rows]] + loops.nests[rows]
    known, first, owners = np.unique(places, return_index=True, return_inverse=True)
    measured = np.concatenate(shares)[known].clip(1e-6).astype("f4")
    return _Nests(*map(torch.from_numpy, (rows, owners, loops.owners[rows][first], measured)))


def _nest_loss(trees: Tensor, loops: Tensor, nests: _Nests) -> Tensor:
    """On the share of each nest in its tree's time. It tells which nest an error belongs to."""
    times = loops.new_zeros(len(loops), len(nests.shares)).index_add(1, nests.owners, loops[:, nests.loops])
    predicted = times.log() - trees[:, nests.trees]
    errors = smooth_l1_loss(predicted, nests.shares.log().expand_as(predicted), beta=0.1, reduction="none")
    return (errors * nests.shares).sum() / trees.numel()


def _differences(values: Tensor, lesson: _Lesson) -> Tensor:
    return values.index_select(-1, lesson.pairs[0]) - values.index_select(-1, lesson.pairs[1])


def _huber(errors: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    losses = smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.1, reduction="none")
    return (losses * weights).sum() / max(errors.numel(), 1)


def _loss(predicted: Tensor, lesson: _Lesson) -> Tensor:
    errors = predicted - lesson.log_seconds
    return _huber(_differences(errors, lesson), lesson.weights) + _ABSOLUTE_WEIGHT * _huber(errors)


def _ranking_loss(predicted: Tensor, lesson: _Lesson) -> Tensor:
    """RankNet's, with soft labels because close times are in a random order."""
    logits = _differences(predicted, lesson) / _CLEAR
    labels = torch.sigmoid(_differences(lesson.log_seconds, lesson) / _CLEAR).expand_as(logits)
    return binary_cross_entropy_with_logits(logits, labels, reduction="sum") / max(logits.numel(), 1)


def _mean_loss(network: Network, lessons: Iterable[_Lesson]) -> float:
    network.eval()
    total, rows = 0.0, 0
    with torch.no_grad():
        for lesson in lessons:
            total += _loss(network(lesson.batch).trees.mean(0), lesson).item() * len(lesson.log_seconds)
            rows += len(lesson.log_seconds)
    return total / rows if rows else math.nan
