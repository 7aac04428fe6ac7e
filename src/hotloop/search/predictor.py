"""Judges candidates by asking the cost model."""

import math
import time
from collections.abc import Mapping, Sequence

from hotloop.costmodel.correction import Profile
from hotloop.costmodel.features import Featuriser
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.predict import CostModel
from hotloop.schedule.space import Candidate
from hotloop.search.trial import Trial


class Predictor:
    def __init__(self, model: CostModel, sizes: Mapping[str, int], hardware: Hardware) -> None:
        self.model, self._featurise = model, Featuriser(sizes, hardware)
        self.seconds = 0.0
        """Spent on features and predictions."""

    def trials(self, candidates: Sequence[Candidate]) -> list[Trial]:
        trials = [Trial(candidate) for candidate in candidates]
        self.predict(trials)
        return trials

    def predict(self, trials: Sequence[Trial]) -> None:
        """In one batch."""
        begin = time.monotonic()
        features = [self._featurise(trial.candidate.tree, self.model.needs_details) for trial in trials]
        for trial, value in zip(trials, self.model.predict_features(features), strict=True):
            trial.predicted_s = math.exp(min(value, 50.0))
        self.seconds += time.monotonic() - begin

    def profile(self, trial: Trial) -> Profile:
        return Profile.of(*self.model.shares(self._featurise(trial.candidate.tree, details=False)))
