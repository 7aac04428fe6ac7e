"""Random actions on small random trees full of dependences never change a result or make a race.

HOTLOOP_TEST_WALKS=5000 checks that many.
"""

import os
from itertools import count
from random import Random

import pytest

from hotloop.codegen.sdfg import emit
from hotloop.measure.call import call
from hotloop.schedule.sampling import random_step
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from hotloop.tree.text import show_tree
from tests.tree.interpreter import SIZES, assert_close, inputs_for, interpret
from tests.tree.notation import tree_of

WALKS = int(os.environ.get("HOTLOOP_TEST_WALKS", 120))
RANKS = {"a": 2, "b": 2, "x": 1, "y": 1, "t": 1, "u": 2, "s": 0}
DECLARATIONS = {
    "a": "[N + 2, N + 2]", "b": "[N + 2, N + 2]", "x": "[N + 2]", "y": "[N + 2]", "at": "int64[N + 2]",
    "t": "temporary [N + 2]", "u": "temporary [N + 2, N + 2]", "s": "temporary",
}  # fmt: skip
PROLOGUE = """\
let k = 0
s = 1
for p in 0:N + 2
  t[p] = p
  for q in 0:N + 2
    u[p, q] = q
"""


def random_tree(rng):
    """Every loop variable stays within 1 to N, so that each index is in bounds."""
    numbers = count()

    def index(variables):
        var = rng.choice(variables or ["1"])
        odd = [f"{var} - 1", f"{var} + 1", f"N + 1 - {var}", f"at[{var}]", f"{var} / 2", "0", "k"]
        return rng.choice(odd) if rng.random() < 0.25 else var

    def element(variables):
        name = rng.choice(list(RANKS))
        return f"{name}[{', '.join(index(variables) for _ in range(RANKS[name]))}]" if RANKS[name] else name

    def statement(variables):
        target, first, second = (element(variables) for _ in range(3))
        update = [f"{target} + {first} * 0.01", f"max({target}, {first})", f"{first} * 0.4 + {second} * 0.5"]
        if rng.random() < 0.08:
            return f"let k = {index(variables)}"
        return f"{target} = {rng.choice([*update, f'{first} * 0.5'])}"

    def body(variables, indent):
        for _ in range(rng.choice((1, 1, 2, 3))):
            roll, outer = rng.random(), rng.choice(variables or ["N"])
            if roll < (1, 0.6, 0.15, 0)[len(variables)]:
                var = f"i{next(numbers)}"
                spans = ["2:N", "N:0:-1", "1:N + 1:2", f"1:{outer}", f"{outer}:N + 1", "1:2"]
                yield f"{indent}for {var} in {rng.choice(spans) if rng.random() < 0.4 else '1:N + 1'}"
                yield from body([*variables, var], indent + "  ")
            elif roll > 0.9:
                yield f"{indent}if {rng.choice((f'{outer} == 1', f'{outer} > 2', f'at[{outer}] > 1'))}"
                yield from body(variables, indent + "  ")
            else:
                yield indent + statement(variables)

    return tree_of(PROLOGUE + "\n".join(body([], "")), **DECLARATIONS)


def walk_from(seed):
    rng = Random(seed)
    tree = random_tree(rng)
    candidate = Candidate(Schedule(), None, tree)
    for _ in range(rng.randint(2, 7)):
        candidate = random_step(candidate, rng)
    return tree, candidate


@pytest.mark.parametrize("seed", range(WALKS))
def test_results_stay_the_same(seed):
    tree, candidate = walk_from(seed)
    print(show_tree(tree), candidate.schedule, show_tree(candidate.tree), sep="\n\n")
    for size in SIZES:
        assert_close(interpret(candidate.tree, size), interpret(tree, size))


@pytest.mark.parametrize("first", range(0, WALKS // 10, 12))
def test_results_stay_the_same_when_built(first, build_sdfgs):
    walks = [walk_from(seed) for seed in range(first, first + 12)]
    binaries = build_sdfgs([emit(candidate.tree) for _, candidate in walks], saved=True)
    for (tree, candidate), binary in zip(walks, binaries, strict=True):
        print(candidate.schedule, show_tree(candidate.tree), sep="\n")
        for size in SIZES:
            assert_close(call(binary, inputs_for(tree, size), {"N": size}), interpret(tree, size))
