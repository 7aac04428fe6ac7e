"""Judges candidates by asking the cost model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.predict import CostModel
from hotloop.schedule.space import Candidate
from hotloop.search.trial import Trial


@dataclass(frozen=True)
class Predictor:
    model: CostModel
    sizes: Mapping[str, int]
    hardware: Hardware

    def trials(self, candidates: Sequence[Candidate]) -> list[Trial]:
        trials = [Trial(candidate) for candidate in candidates]
        logs = self.model.predict([candidate.tree for candidate in candidates], self.sizes, self.hardware)
        for trial, value in zip(trials, logs, strict=True):
            trial.predicted_s = math.exp(min(value, 50.0))
        return trials
