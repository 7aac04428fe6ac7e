"""Cutting graphs into groups never changes what they compute."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from hotloop.accelerate.assembly import assemble
from hotloop.accelerate.cut import MAX_OPERATORS, Access, cut
from hotloop.accelerate.tuning import tune_parts

memory = st.sets(st.integers(0, 5), max_size=2)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.builds(Access, st.booleans(), memory, memory, st.booleans(), st.booleans()), max_size=14))
def test_operators_that_depend_on_each_other_keep_their_order(operators):
    groups = cut(operators)
    assert sorted(n for group in groups for n in group) == [
        n for n, each in enumerate(operators) if each.fusable
    ]
    assert all(sum(operators[n].is_layer for n in group) <= 1 for group in groups)
    runs_at = {n: (group[-1], n) for group in groups for n in group}
    for later, b in enumerate(operators):
        for earlier, a in enumerate(operators[:later]):
            if a.writes & (b.reads | b.writes) or a.reads & b.writes:
                assert runs_at.get(earlier, (earlier, earlier)) < runs_at.get(later, (later, later))


def test_a_long_chain_is_cut_at_the_limit():
    groups = cut(Access(True, {n}, {n + 1}) for n in range(MAX_OPERATORS + 5))
    assert list(map(len, groups)) == [MAX_OPERATORS, 5]


STEPS = [
    lambda a, b: a * b + 1,
    lambda a, b: (a.T - b).tanh(),
    lambda a, b: a @ b,
    lambda a, b: torch.native_layer_norm(a, [4], None, None, 1e-5)[0],
    lambda a, b: a.unbind()[1] * b.max(0).values + b,
    lambda a, b: b.copy_(a.sin()),
    lambda a, b: b[1].mul_(0.5) + a,
    lambda a, b: a + torch.rand_like(b),
]


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.release) for n in range(2, 12))])
def test_a_graph_with_views_updates_and_random_numbers_gives_the_same(seed, one_thread, tasks):
    def function(*given):
        dice, values = random.Random(seed), list(given)
        for _ in range(12):
            values.append(dice.choice(STEPS)(dice.choice(values[-3:]), dice.choice(values)))
        return values[-1], values[7].T, values[5]

    def run(callable):
        torch.manual_seed(seed)
        inputs = torch.randn(4, 4), torch.randn(4, 4)
        return *callable(*inputs), *inputs

    module = make_fx(function, tracing_mode="fake")(torch.ones(4, 4), torch.ones(4, 4))
    ours = assemble(module, lambda counts: tune_parts(counts, 0, 0))
    torch.testing.assert_close(run(lambda *inputs: ours(list(inputs))), run(function), rtol=1e-4, atol=1e-4)
    assert tasks
