"""A candidate under construction, and the open choices that the passes meet on the way."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import TypeVar, cast

from hotloop.schedule.action import Action, IllegalError
from hotloop.schedule.cursor import Cursor
from hotloop.schedule.space import Candidate
from hotloop.tree.expr import mentioned
from hotloop.tree.memo import Answers, content, per_node
from hotloop.tree.nodes import Assign, Body, Call, Loop, Node, Tree
from hotloop.tree.signature import signature
from hotloop.tree.sizes import inside, statement_cost, trips, work
from hotloop.tree.walk import children, expressions

T = TypeVar("T")
_COSTS = Answers[float]()
NEST = " @"
"""In the key of a decision, what comes before the signature of the nest that it is about."""


@dataclass(frozen=True)
class Target:
    """What the passes assume about the run. It never decides legality."""

    sizes: Mapping[str, int]
    threads: int
    blas: bool = True
    l2_bytes: int = 2**19
    l3_bytes: int = 2**25
    vector_bytes: int = 32


@dataclass(frozen=True)
class Decision:
    options: tuple
    chosen: object
    weight: float
    """The share of the program's work that it affects."""

    @classmethod
    def among(cls, options: Sequence[object], wanted: object, weight: float) -> "Decision":
        """The first option, unless another is wanted."""
        unique = tuple(dict.fromkeys(options))
        return cls(unique, next((option for option in unique if option == wanted), unique[0]), weight)


@dataclass
class Draft:
    candidate: Candidate
    target: Target
    choices: Mapping[str, object]
    """Overrides of the passes' defaults."""
    rng: Random | None = None
    """With it, some of the other choices are made at random."""
    decisions: dict[str, Decision] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._given = self.tree
        self.final = {vars(step)["loop"] for step in self.candidate.schedule.actions if step.is_final}
        """The loops that earlier passes have finished."""

    @cached_property
    def total(self) -> float:
        return max(sum(self.cost(node, ()) for node in self._given.body), 1.0)

    @property
    def tree(self) -> Tree:
        return self.candidate.tree

    def attempt(self, action: Action) -> bool:
        try:
            self.candidate = self.candidate.then(action)
        except IllegalError:
            return False
        return True

    def allows(self, action: Action) -> bool:
        before, allowed = self.candidate, self.attempt(action)
        self.candidate = before
        return allowed

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Takes back what the block did if it raises IllegalError."""
        before = self.candidate
        try:
            yield
        except IllegalError:
            self.candidate = before

    def apply(self, action: Action) -> None:
        self.candidate = self.candidate.then(action)

    def pick(self, key: str, options: Sequence[T], weight: float = 1.0, at: Cursor | None = None) -> T:
        """The first option, unless the search asks for another.

        Nests that differ only in their names share a decision `at` them, and so are tuned once.
        """
        if at is not None:
            key += NEST + signature(at.tree, (at.node,), at.around, self.target.sizes)
            weight += self.decisions[key].weight if key in self.decisions else 0
        wanted = self.choices.get(key)
        if self.rng and self.rng.random() < 0.3:
            wanted = self.rng.choice(tuple(dict.fromkeys(options)))
        self.decisions[key] = Decision.among(options, wanted, weight)
        return cast(T, self.decisions[key].chosen)

    def values(self, around: Body) -> dict[str, int]:
        return inside(around, self.target.sizes)

    def cost(self, node: Node, around: Body) -> float:
        """About how many operations one execution of the node takes."""
        return _cost(node, self.values(around))

    @staticmethod
    def cost_at(body: Body, values: Mapping[str, int]) -> float:
        return sum(_cost(node, values) for node in body)

    def share(self, node: Node, around: Body) -> float:
        """Of the program's work. It is 0 where nothing is left to improve."""
        if self.final and any(isinstance(each, Loop) and each.var in self.final for each in (*around, node)):
            return 0.0
        values, runs = self.target.sizes, 1
        for outer in around:
            if isinstance(outer, Loop):
                values, runs = inside((outer,), values), runs * trips(outer, values)
        return min(_cost(node, values) * runs / self.total, 1.0)


def _cost(node: Node, values: Mapping[str, int]) -> float:
    if isinstance(node, Call):
        # A large product runs near the processor's peak, which loops over memory do not.
        return work(node, values) * (0.5 if node.kind == "MatMul" else 3)
    if isinstance(node, Assign):
        return statement_cost(node.value)

    def total() -> float:
        inner = inside((node,), values)
        body = max(sum(_cost(child, inner) for child in children(node)), 1.0)
        return body * trips(node, values) if isinstance(node, Loop) else body

    return _COSTS.of((content(node), *map(values.get, _sizes(node))), total)


@per_node
def _sizes(node: Node) -> tuple[str, ...]:
    """The names whose values its cost depends on."""
    own = map(mentioned, expressions(node)) if isinstance(node, Loop | Call) else ()
    return tuple(sorted(set[str]().union(*own, *map(_sizes, children(node)))))
