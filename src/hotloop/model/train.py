"""Fits the network to measured times."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from hotloop.errors import HotloopError
from hotloop.model.batch import Batch, make_batch
from hotloop.model.examples import Example
from hotloop.model.network import Network, one_thread
from hotloop.model.predict import CostModel

_ROWS_PER_BATCH = 64
# Search needs the differences between one program's schedules. Absolute times matter less, but they
# teach which nest of a program is the hot one.
_ABSOLUTE_WEIGHT = 0.25
_CORRECTION_WEIGHT = 0.01


@dataclass(frozen=True)
class Settings:
    epochs: int = 60
    width: int = 32
    learning_rate: float = 0.004
    dropout: float = 0.1
    seed: int = 0


@dataclass(frozen=True)
class _Lesson:
    batch: Batch
    log_seconds: Tensor
    programs: Tensor
    """For each row, the number of its program within the batch."""


def train(
    training: Sequence[Example], validation: Sequence[Example], settings: Settings
) -> tuple[CostModel, pd.DataFrame]:
    """The model of the epoch with the least validation loss (the last, without validation), and the curve."""
    if not training:
        raise HotloopError(
            "No training program has a verified measurement. Raise generator.programs in the config, "
            "or look for the cause in the dataset's status and reason columns."
        )
    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = Network(settings.width, settings.dropout)
        lessons, checks = _lessons(training), _lessons(validation)
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
        steps = max(settings.epochs * len(lessons), 10)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings.learning_rate, total_steps=steps)
        curve = [(0, _mean_loss(network, lessons), _mean_loss(network, checks))]
        best_epoch, best = 0, copy.deepcopy(network)
        for epoch in range(1, settings.epochs + 1):
            network.train()
            total = 0.0
            for index in torch.randperm(len(lessons)).tolist():
                predicted, corrections = network(lessons[index].batch)
                loss = _loss(predicted, lessons[index])
                optimiser.zero_grad()
                (loss + _CORRECTION_WEIGHT * corrections).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                optimiser.step()
                schedule.step()
                total += loss.item() * len(predicted)
            rows = sum(len(lesson.log_seconds) for lesson in lessons)
            curve.append((epoch, total / rows, _mean_loss(network, checks)))
            if not checks or curve[epoch][2] < curve[best_epoch][2]:
                best_epoch, best = epoch, copy.deepcopy(network)
    table = pd.DataFrame(curve, columns=["epoch", "training_loss", "validation_loss"])
    return CostModel(best), table.assign(chosen=table["epoch"] == best_epoch)


def _lessons(examples: Sequence[Example]) -> list[_Lesson]:
    """Batches of whole programs, made once: building one costs more than a step on it."""
    groups: list[list[Example]] = []
    rows = _ROWS_PER_BATCH
    for index in torch.randperm(len(examples)).tolist():
        if rows >= _ROWS_PER_BATCH:
            groups.append([])
            rows = 0
        groups[-1].append(examples[index])
        rows += len(examples[index].seconds)
    return [
        _Lesson(
            make_batch([tree for example in group for tree in example.trees]),
            torch.tensor([math.log(seconds) for example in group for seconds in example.seconds]),
            torch.tensor([number for number, example in enumerate(group) for _ in example.seconds]),
        )
        for group in groups
    ]


def _loss(predicted: Tensor, lesson: _Lesson) -> Tensor:
    errors = predicted - lesson.log_seconds
    counts = torch.bincount(lesson.programs)
    means = torch.zeros(len(counts)).index_add(0, lesson.programs, errors) / counts
    relative = smooth_l1_loss(errors, means[lesson.programs], beta=0.1)
    return relative + _ABSOLUTE_WEIGHT * smooth_l1_loss(predicted, lesson.log_seconds, beta=0.1)


def _mean_loss(network: Network, lessons: list[_Lesson]) -> float:
    network.eval()
    with torch.no_grad():
        total = sum(_loss(network(item.batch)[0], item).item() * len(item.programs) for item in lessons)
    return total / sum(len(item.programs) for item in lessons) if lessons else math.nan
