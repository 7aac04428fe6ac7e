"""Random legal schedules, for the dataset."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from random import Random

from hotloop.schedule.action import Action, IllegalError, actions
from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.draft import Target
from hotloop.schedule.openings import TRANSFORMATIONS, AutoOptimize, Simplify, Transform
from hotloop.schedule.plan import Planner
from hotloop.schedule.space import Candidate, Space
from hotloop.tree.nodes import Body, If, Loop, Node, Tree, While

USUAL_THREADS = 4
_ATTEMPTS = 4


def proposals(
    tree: Tree, is_hot: Callable[[Node, Body], bool] = lambda *_: True
) -> list[tuple[Action, Node, Body]]:
    """Every action worth trying, with the hot node at which it applies and the nodes around that."""
    found: list[tuple[Action, Node, Body]] = []

    def visit(body: Body, around: Body) -> None:
        for position, node in enumerate(body):
            if not is_hot(node, around):
                continue
            for kind in actions().values():
                found.extend(
                    (action, node, around) for action in kind.proposals(node, around, body[position + 1 :])
                )
            if isinstance(node, Loop | While | If):
                visit(node.body, (*around, node))
            if isinstance(node, If):
                visit(node.orelse, (*around, node))

    visit(tree.body, ())
    return found


def random_step(candidate: Candidate, rng: Random) -> Candidate:
    """One more legal action, if there is any. Each kind is as likely as any other."""
    by_kind: dict[str, list[Action]] = defaultdict(list)
    for action, _, _ in proposals(candidate.tree):
        by_kind[action.name].append(action)
    for options in rng.sample(list(by_kind.values()), len(by_kind)):
        for action in rng.sample(options, min(len(options), _ATTEMPTS)):
            with suppress(IllegalError):
                return candidate.then(action)
    return candidate


def planner_for(space: Space, threads: int = USUAL_THREADS, vector_bytes: int = 32) -> Planner:
    """For typical caches, so that the schedules do not depend on the machine's."""
    start = space.root
    with suppress(IllegalError):
        start = space.opened(Simplify())
    return Planner(start, Target(space.program.sizes(), threads, vector_bytes=vector_bytes))


def sample_schedules(space: Space, count: int, seed: int) -> list[Candidate]:
    """Up to `count` distinct candidates: random walks, plans with random choices, and DaCe's passes."""
    return list(islice(draws(space, count, seed, planner_for(space)), count))


def draws(space: Space, wanted: int, seed: int, planner: Planner) -> Iterator[Candidate]:
    """Distinct candidates from a few attempts for each wanted one, so that a caller can pass some over."""
    rng, seen = Random(seed), set()
    for _ in range(wanted * _ATTEMPTS):
        try:
            candidate = _sample(space, planner, rng)
            is_new = candidate is not space.root and candidate.fingerprint not in seen
        except IllegalError:
            continue
        if is_new:
            seen.add(candidate.fingerprint)
            yield candidate


def _sample(space: Space, planner: Planner, rng: Random) -> Candidate:
    roll = rng.random()
    if roll < 0.02:
        return space.opened(AutoOptimize())
    if roll < 0.5:
        candidate, steps = planner.plan({}, rng).candidate, rng.choice((0, 0, 1, 2))
    else:
        candidate, steps = planner.start, rng.randint(1, 6)
        if roll < 0.55:
            candidate = space.opened(*candidate.schedule.openings, Transform(rng.choice(TRANSFORMATIONS)))
        with suppress(IllegalError):
            candidate = candidate.then(Clean())
    for _ in range(steps):
        candidate = random_step(candidate, rng)
    return candidate
