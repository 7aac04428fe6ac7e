"""Random choices that are the same on every machine and Python version."""

import math
import random
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import TypeVar

from hotloop.forge.config import ForgeConfig

T = TypeVar("T")


class RandomChoices:
    """Everything derives from `random()`, the only method whose sequence Python promises to keep."""

    def __init__(self, config: ForgeConfig, seed: str) -> None:
        self.config = config
        self._random = random.Random(f"{config['_gen.seed']}/{seed}").random

    def chance(self, probability: float) -> bool:
        return self._random() < probability

    def happens(self, key: str) -> bool:
        """Decides a `chance.*` key, or an op that is weighted against 100."""
        value = self.config[key]
        return self.chance(value if key.startswith("chance.") else value / (value + 100))

    def between(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def log_uniform(self, low: float, high: float) -> int:
        return round(low * (high / low) ** self._random())

    def normal(self, mean: float, deviation: float) -> float:
        return mean + deviation * NormalDist().inv_cdf(max(self._random(), 1e-12))

    def geometric(self, probability: float) -> int:
        """The number of failures before the first success."""
        draw = self._random()
        return 0 if probability >= 1 else int(math.log1p(-draw) / math.log1p(-probability))

    def choice(self, items: Sequence[T]) -> T:
        return items[self.between(0, len(items) - 1)]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return sorted(items, key=lambda _: self._random())

    def weighted(self, weights: Mapping[T, float]) -> T:
        """The first item where all weights are zero."""
        point = self._random() * sum(weights.values())
        for item, weight in weights.items():
            point -= weight
            if point < 0:
                return item
        return max(weights, key=lambda item: weights[item])

    def pick(self, group: str) -> str:
        """A key of a weight group, without the group's own prefix."""
        return self.weighted(self.config.weights(group)).removeprefix(f"{group}.")
