"""Random actions on small random trees full of dependences never change a result or make a race.

The interpreter, the C and the SDFG have to agree. HOTLOOP_TEST_WALKS=5000 has `make release-check` take
that many walks.
"""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from itertools import count
from random import Random

import pytest

from hotloop.codegen.sdfg import emit
from hotloop.measure.build import build
from hotloop.measure.c_source import c_source
from hotloop.measure.call import call
from hotloop.schedule.action import IllegalError
from hotloop.schedule.actions.library import Library
from hotloop.schedule.sampling import proposals
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from hotloop.tree.nodes import Call
from hotloop.tree.text import show_tree
from hotloop.tree.verify import verify
from hotloop.tree.walk import walk
from tests.tree.interpreter import SIZES, assert_close, inputs_for, interpret
from tests.tree.notation import tree_of

WALKS = int(os.environ.get("HOTLOOP_TEST_WALKS", 120))
RANKS = {"a": 2, "b": 2, "x": 1, "y": 1, "t": 1, "u": 2, "s": 0}
FACTORS = ("size", "width", "chunks", "factor", "chunk", "rows", "steps", "columns", "height")
"""With 2 to 4 in these fields, a loop of 7 has whole tiles and a rest."""
FRAGILE = (
    "contract",
    "deinterleave",
    "pack_block",
    "register_tile",
    "right_looking",
    "snapshot",
    "shift",
    "tabulate",
    "time_overlap",
    "time_tile",
    "time_wavefront",
)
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
    numbers, dtype = count(), rng.choice(("float64", "float64", "float32", "int64", "int32", "int16"))
    declarations = {
        name: f"{'temporary ' * (name in 'tus')}{dtype}{('', '[N + 2]', '[N + 2, N + 2]')[rank]}"
        for name, rank in RANKS.items()
    }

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
        if "int" in dtype:
            update = [f"{target} + {first} % 5", f"max({target}, {first})", f"({first} * 3 + {second}) % 101"]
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

    def product():
        """The kind of nest that register tiles, packing and sliding windows need."""
        left, right = (
            rng.choice(("u[i, l]", "x[l]", "u[l, i]")),
            rng.choice(("b[l, j]", "b[j, l]", "b[i + 1, j]")),
        )
        order = rng.sample("ijl", 3)
        spans = ["1:N + 1"] * 3
        spans[rng.choice((1, 2))] = rng.choice(("1:N + 1", "1:N + 1", f"1:{order[0]}", f"{order[0]}:N + 1"))
        yield from (f"{'  ' * depth}for {var} in {spans[depth]}" for depth, var in enumerate(order))
        yield f"      a[i, j] = a[i, j] + {left} * {right}"

    def sweeps():
        yield "for n in 0:3"
        yield from rng.choice(([], ["  s = s + n", "  x[n] = s"]))
        for number, (new, old) in enumerate(rng.choice((("ua", "au"), ("ab", "ba"), ("aa",)))):
            i, j = f"i{number}_", f"j{number}_"
            span = rng.choice(("1:N + 1",) * 3 + (f"1 + ({i} + {number}) % 2:N + 1:2",))
            yield from (f"  for {i} in 1:N + 1", f"    for {j} in {span}")
            total = f"{old}[{i} - 1, {j}] + {old}[{i} + 1, {j}] + {old}[{i}, {j} - 1]"
            yield f"      {new}[{i}, {j}] = ({total}) / 3"

    def solver():
        """A substitution, a search for a record, or an update that broadcasts a row."""
        yield from ("for i in 1:N + 1", "  for j in 1:N + 1")
        yield from rng.choice(
            (
                (
                    "    s = 1",
                    "    for l in 1:j",
                    "      s = s + a[i, l] * b[l, j] / 9",
                    "    a[i, j] = s / 2",
                ),
                ("    if a[i, j] > x[i]", "      x[i] = a[i, j]", "      y[i] = j"),
                ("    u[i, j] = a[i, j] - a[1, j]", "for m in 1:N + 1", "  a[1, m] = u[N, m]"),
                ("    for l in 0:N - j", "      b[i, j + l] = a[i, j + l] + x[j]"),
            )
        )

    def blocks():
        yield from ("for i in 1:N:2", "  for l in 1:N + 1", "    for j in 0:2")
        yield f"      y[i + j] = (y[i + j] + a[i + j, l] + {element(['i', 'l'])}) / 3"

    lines = rng.choices((body([], ""), product(), sweeps(), solver(), blocks()), (14, 6, 3, 4, 1))[0]
    return tree_of(PROLOGUE + "\n".join(lines), at="int64[N + 2]", **declarations)


def small_step(candidate, rng):
    by_kind = defaultdict(list)
    for action, _, _ in proposals(candidate.tree):
        by_kind[action.name].append(action)
    kinds = rng.sample(list(by_kind.values()), len(by_kind))
    # Most other actions take away the shape that these need.
    kinds = [by_kind[name] for name in rng.sample(FRAGILE, len(FRAGILE) // 2)] + kinds
    for options in kinds:
        for action in rng.sample(options, min(len(options), 4)):
            small = {name: rng.choice((2, 2, 3, 4)) for name in FACTORS if getattr(action, name, 0)}
            with suppress(IllegalError):
                verify((changed := candidate.then(replace(action, **small))).tree)
                return changed
    return candidate


@cache
def walk_from(seed):
    rng = Random(seed)
    tree = random_tree(rng)
    candidate = Candidate(Schedule(), None, tree)
    for _ in range(rng.randint(2, 7)):
        candidate = small_step(candidate, rng)
    return tree, candidate


def without_calls(tree):
    calls = [node.label for node, _ in walk(tree.body) if isinstance(node, Call)]
    return reduce(lambda changed, label: Library(label, "loops").apply(changed), calls, tree)


@pytest.mark.slow
@pytest.mark.release
def test_the_walks_take_every_action_that_has_a_factor():
    taken = {action.name for seed in range(WALKS) for action in walk_from(seed)[1].schedule.actions}
    assert taken >= {"tile", "register_tile", "lanes", "unroll_and_jam", "split_reduction", "wavefront"}
    assert taken >= {*FRAGILE, "simd", "screen", "align", "pad", "unroll_fully"}


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(n, marks=[pytest.mark.slow] * (n >= 24) + [pytest.mark.release] * (n >= 48))
        for n in range(0, WALKS, 12)
    ],
)
def test_results_stay_the_same_in_the_interpreter_and_in_c(first):
    walks = [walk_from(seed) for seed in range(first, first + 12)]
    for (tree, candidate), binary in zip(walks, build([c_source(c.tree) for _, c in walks]), strict=True):
        print(show_tree(tree), candidate.schedule, show_tree(candidate.tree), sep="\n\n")
        for size in SIZES:
            assert_close(meaning := interpret(without_calls(candidate.tree), size), interpret(tree, size))
            assert_close(call(binary, inputs_for(tree, size), {"N": size}), meaning)


@pytest.mark.parametrize("first", range(0, WALKS // 10, 12))
@pytest.mark.slow
def test_results_stay_the_same_in_the_sdfg(first, build_sdfgs):
    walks = [walk_from(seed) for seed in range(first, first + 12)]
    binaries = build_sdfgs([emit(candidate.tree) for _, candidate in walks], saved=True)
    for (tree, candidate), binary in zip(walks, binaries, strict=True):
        print(candidate.schedule, show_tree(candidate.tree), sep="\n")
        for size in SIZES:
            assert_close(call(binary, inputs_for(tree, size), {"N": size}), interpret(tree, size))
