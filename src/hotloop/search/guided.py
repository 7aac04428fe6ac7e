"""Hybrid search: a beam that the model judges runs ahead, and the best that it finds is measured.

Each batch of measurements corrects the predictions by which the beam goes on.
"""

import math
import time

from hotloop.costmodel.correction import Profile, expected_errors
from hotloop.search.beam import Beam
from hotloop.search.predictor import Predictor
from hotloop.search.trial import Trial

_SHORTLIST, _SHORTLIST_S = 8, 0.06
"""For each candidate that is built, the model sees this many new ones, unless planning them takes longer."""
_STEP = 4
_EXPLORING = 3
"""Every third pick goes by what a candidate may gain, and not by what it is expected to."""
_OPTIMISM = 2.0
"""In standard deviations."""


class Guided:
    def __init__(self, beam: Beam, predictor: Predictor) -> None:
        self._beam, self._predictor = beam, predictor
        self._profiles: dict[Trial, Profile] = {}
        self._waiting: list[Trial] = []
        self._doubts: dict[Trial, float] = {}
        self._picks = 0
        self._due = 0
        """The first picks are the passes' own schedule and what won before, whatever the model says."""

    def propose(self, count: int) -> list[Trial]:
        if not self._profiles:
            self._extend(1)
            if self._beam.hinted:
                self._extend(1)
            self._due = len(self._waiting)
        new = _SHORTLIST * count * (self._picks > 0)
        wanted, patience = len(self._profiles) + new, time.monotonic() + _SHORTLIST_S * count
        while len(self._waiting) < count or (len(self._profiles) < wanted and time.monotonic() < patience):
            if not self._extend(_STEP):
                break
        return [self._pick() for _ in range(min(count, len(self._waiting)))]

    def learn(self, judged: list[Trial]) -> None:
        self._correct(self._waiting)

    def _extend(self, count: int) -> bool:
        trials = self._beam.propose(count)
        self._profiles |= {trial: self._predictor.profile(trial) for trial in trials}
        self._correct(trials)
        self._beam.learn(trials)
        self._waiting += trials
        return bool(trials)

    def _correct(self, trials: list[Trial]) -> None:
        measured = [trial for trial in self._profiles if trial.status == "ok" and trial.times]
        if not (measured and trials):
            return
        errors = [math.log(trial.seconds / (trial.predicted_s or 1)) for trial in measured]
        known, unknown = ([self._profiles[trial] for trial in each] for each in (measured, trials))
        for trial, mean, deviation in zip(trials, *expected_errors(known, errors, unknown), strict=True):
            trial.correction, self._doubts[trial] = math.exp(mean), deviation

    def _pick(self) -> Trial:
        self._picks += 1
        if self._picks <= self._due:
            return self._waiting.pop(0)
        optimism = _OPTIMISM * (self._picks % _EXPLORING == 0)
        trial = min(self._waiting, key=lambda t: t.seconds * math.exp(-optimism * self._doubts.get(t, 0)))
        self._waiting.remove(trial)
        return trial
