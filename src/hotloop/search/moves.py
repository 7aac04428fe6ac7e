"""The points that the beam visits, and the moves between them.

A point is a set of choices for the passes, then single actions. A move changes a choice or adds an action.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from hotloop.schedule.action import Action
from hotloop.schedule.draft import Decision, Draft
from hotloop.schedule.plan import Planner
from hotloop.schedule.sampling import proposals
from hotloop.schedule.space import Candidate
from hotloop.tree.nodes import Body, Node

Move = tuple[str, object] | Action
_ACTION_PRIOR = 0.06
"""The passes have been everywhere, so an action that they left out is less likely to help than a choice."""
_NEXT_OPTION = 0.6
_COLD = 0.01


@dataclass(frozen=True, eq=False)
class Point:
    planner: Planner
    choices: Mapping[str, object]
    extras: tuple[Action, ...]
    candidate: Candidate
    decisions: Mapping[str, Decision]
    depth: int = 0

    @classmethod
    def first(cls, planner: Planner) -> "Point":
        plan = planner.plan({})
        return cls(planner, {}, (), plan.candidate, plan.decisions)

    def after(self, *moves: Move) -> "Point":
        """Raises IllegalError if an action does not fit."""
        choices = {**self.choices, **dict(move for move in moves if isinstance(move, tuple))}
        added = tuple(move for move in moves if isinstance(move, Action))
        candidate, decisions, pending = self.candidate, self.decisions, added
        if choices != self.choices:
            plan = self.planner.plan(choices)
            candidate, decisions, pending = plan.candidate, plan.decisions, self.extras + added
        for action in pending:
            candidate = candidate.then(action)
        return Point(self.planner, choices, self.extras + added, candidate, decisions, self.depth + 1)

    @cached_property
    def moves(self) -> dict[Move, float]:
        """Each with a prior between 0 and 1, which grows with the share of the work that it touches."""
        found: dict[Move, float] = {}
        for key, decision in self.decisions.items():
            others = [option for option in decision.options if option != decision.chosen]
            found |= {(key, option): decision.weight * _NEXT_OPTION**n for n, option in enumerate(others)}
        draft = Draft(self.candidate, self.planner.target, {})
        shares: dict[int, float] = {}

        def is_hot(node: Node, around: Body) -> bool:
            shares[id(node)] = draft.share(node, around)
            return shares[id(node)] > _COLD

        for action, node, _ in proposals(draft.tree, is_hot):
            found[action] = shares[id(node)] * _ACTION_PRIOR
        return found
