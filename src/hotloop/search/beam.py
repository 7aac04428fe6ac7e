"""Beam search: the best few points propose moves, and the most promising of these are judged in batches."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random

from hotloop.schedule.action import IllegalError
from hotloop.schedule.plan import Planner
from hotloop.search.moves import Move, Point
from hotloop.search.options import Options
from hotloop.search.predictor import Predictor
from hotloop.search.trial import Trial

_NEXT_IN_BEAM = 0.25
_GAIN = 1.03
"""Smaller differences are taken for noise."""
_DOUBT = 1.04
"""What a move must be predicted to gain."""


@dataclass(eq=False)
class _Node:
    point: Point
    trial: Trial
    parent: "_Node | None" = None
    moves: tuple[Move, ...] = ()
    promise: float = 1.0
    tried: set[Move] = field(default_factory=set)

    @property
    def gain(self) -> float:
        return self.parent.trial.seconds / self.trial.seconds if self.parent else 1.0


class Beam:
    """`propose` and `learn` alternate. Whatever judges the trials in between guides the search."""

    def __init__(
        self, planner: Planner, options: Options, predictor: Predictor | None, hints: tuple[Move, ...] = ()
    ) -> None:
        """`hints` lead from the first point to a second one, which is judged with it."""
        self.planner, self.options, self.predictor, self.hints = planner, options, predictor, hints
        self.hinted = False
        """Whether they changed anything."""
        self.rng = Random(options.seed)
        self._judged: list[_Node] = []
        self._waiting: list[_Node] = []
        self._batch: list[_Node] = []
        self._seen: set[str] = set()
        self._outcomes: dict[Move, list[_Node]] = defaultdict(list)

    def propose(self, count: int) -> list[Trial]:
        """Up to `count` new trials; none once the search is exhausted."""
        if not self._seen:
            first = Point.first(self.planner)
            self._seen.add(first.candidate.fingerprint)
            self._root = _Node(first, Trial(first.candidate), promise=math.inf)
            self._waiting = [self._root]
            with suppress(IllegalError):
                self._enqueue(self._root, self.hints, math.inf)
            self.hinted = len(self._waiting) > 1
        beam = self._beam()
        self._waiting = [node for node in self._waiting if node.parent in beam or node.promise == math.inf]
        for parent, moves, promise in self._options(beam):
            if len(self._waiting) >= count and promise < math.inf:
                break
            parent.tried.update(moves if len(moves) == 1 else ())
            with suppress(IllegalError):
                self._enqueue(parent, moves, promise)
        self._waiting.sort(key=lambda node: -node.promise)
        self._batch, self._waiting = self._waiting[:count], self._waiting[count:]
        trials = [node.trial for node in self._batch]
        if self.predictor:
            self.predictor.predict(trials)
        return trials

    def learn(self, judged: list[Trial]) -> None:
        self._batch = [node for node in self._batch if node.trial in judged]
        self._judged += self._batch
        for node in self._batch:
            if len(node.moves) == 1:
                self._outcomes[node.moves[0]].append(node)

    def point_of(self, trial: Trial) -> Point | None:
        return next((node.point for node in self._judged if node.trial is trial), None)

    def _beam(self) -> list[_Node]:
        alive = [node for node in self._judged if node.trial.seconds < math.inf] or [self._root]
        best = sorted(alive, key=lambda node: node.trial.seconds)[: self.options.beam_width]
        return [node for node in best if node.point.depth < self.options.depth]

    def _options(self, beam: list[_Node]) -> Iterator[tuple[_Node, tuple[Move, ...], float]]:
        # Moves that each helped usually touch different nests, so they are worth trying together.
        for parent in dict.fromkeys(node.parent for node in self._batch if node.parent):
            helped = [n for n in self._batch if n.parent is parent and len(n.moves) == 1 and n.gain > _GAIN]
            if len(helped) > 1:
                yield parent, tuple(n.moves[0] for n in sorted(helped, key=lambda n: n.gain)), math.inf
        ranked = [
            (node, (move,), prior * _NEXT_IN_BEAM**rank * self._experience(move) * self.rng.uniform(0.9, 1.1))
            for rank, node in enumerate(beam)
            for move, prior in node.point.moves.items()
            if move not in node.tried
        ]
        yield from sorted(ranked, key=lambda option: -option[2])

    def _experience(self, move: Move) -> float:
        """What a move did at other points says what it will do here."""
        if not (gains := [node.gain for node in self._outcomes.get(move, ()) if not math.isnan(node.gain)]):
            return 1.0
        return 8.0 if gains[-1] > _GAIN else (0.25 if gains[-1] > 0.85 else 0.03) ** len(gains)

    def _enqueue(self, parent: _Node, moves: tuple[Move, ...], promise: float) -> None:
        point = parent.point.after(*moves)
        if point.candidate.fingerprint in self._seen:
            return
        self._seen.add(point.candidate.fingerprint)
        self._waiting.append(
            _Node(point, Trial(point.candidate, doubt=_DOUBT**point.depth), parent, moves, promise)
        )
