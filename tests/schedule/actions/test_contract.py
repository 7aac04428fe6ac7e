from random import Random

import pytest

from hotloop.schedule.draft import Target
from hotloop.schedule.plan import Planner
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from tests.schedule.checks import applied, assert_refused, assert_same_when_built
from tests.tree.interpreter import assert_close, interpret
from tests.tree.notation import tree_of

NESTS = {
    "a product": """
        for i in 0:N
          for j in 1:N
            for k in 0:N - 1
              c[i, j] = c[i, j] + a[i, k] * b[k + 1, j]
        """,
    "shortest paths, with transposed and computed operands": """
        for i in 1:N
          for j in 0:N
            c[j, i] = 9
            for k in 0:N
              c[j, i] = min(c[j, i], a[k, i] * x[i] + (b[j, k] + j) + x[k])
        """,
    "distances through scalars": """
        for i in 0:N
          for j in 0:N
            scale = x[i] * x[j]
            total = 0
            for k in 0:N
              total = total + abs(a[i, k] - b[j, k]) * scale
            c[i, j] = sqrt(total) + scale
        total = 3
        x[0] = total
        """,
    "a symmetric product, with rows that have no columns": """
        for i in -1:N
          for j in 0:i
            total = c[i, j]
            for k in 0:N
              total = total + a[k, i] * a[k, j + 1]
            c[i, j] = total
            c[j, i] = total
        """,
    "an upper triangle": """
        for i in 0:N + 2
          for j in i + 1:N
            for k in 0:N
              c[i, j] = c[i, j] + a[i, k] * b[j - 1, k]
        """,
    "a band": """
        for i in 0:N - 2
          for j in i:i + min(N - 2, 3)
            for k in 0:N
              c[i, j] = c[i, j] + a[i, k] * b[k, j]
        """,
    "a lower triangular operand": """
        for i in 0:N
          for j in 0:N
            for k in 0:i
              c[i, j] = c[i, j] + a[k + 1, i] * b[k + 1, j]
        """,
    "a banded operand, and one that ends early": """
        for i in 0:N - 3
          for j in 0:N
            total = 1
            for k in i:i + min(N - 3, 4)
              total = total * 0.5 + a[i, k] * b[k, j] * x[k]
            c[i, j] = total
        """,
    "an upper triangular operand": """
        for i in 0:N
          for j in 0:N
            for k in N - i:N
              c[i, j] = c[i, j] + a[i, k - 1] * b[k, j]
        """,
    "a first row without steps, whose result does not exist": """
        for i in 0:N
          for j in 0:N
            for k in 0:i
              c[i - 1, j] = c[i - 1, j] + a[i, k] * b[k, j]
        """,
    "a last row without steps, whose result is another's": """
        for i in 0:N
          for j in 0:N
            for k in i + 1:N
              c[min(i, N - 2), j] = c[min(i, N - 2), j] + a[i, k] * b[k, j]
        """,
    "an empty window": """
        for i in 0:N
          for j in 0:N
            for k in 0:N
              for p in 0:min(N - 2, 1)
                c[i, j + 2 - min(N, 2)] = c[i, j + 2 - min(N, 2)] + a[i, k] * b[k, j]
        """,
    "a convolution": """
        for i in 0:N
          for j in 0:N - 2
            for k in 0:N
              for p in 1:3
                for q in 0:min(N - 1, 2)
                  c[i, j] = c[i, j] * 0.9 + w[i, k, p + q - 1] * b[k, j + p] * x[q]
        """,
    "the nearest and its place, in a batch": """
        for n in 0:2
          for i in 0:N
            for j in 0:N
              best = 9
              for k in 0:N
                d = a[i, k] * b[k, j] + n
                c[i, j] = k if d < best else c[i, j]
                best = min(best, d)
        """,
}


@pytest.mark.parametrize("name", NESTS)
def test_blocks_with_edges_and_interiors_give_the_same_result(name):
    tree, rng = tree_of(NESTS[name]), Random(name)
    for chunks in (1, 2, 3):
        sizes = ", ".join(str(rng.randint(1, most)) for most in (6, 6, 4, 3, 3))
        packed = applied(f"contract(i, {chunks}, {sizes})", tree)
        for size in (1, 2, 7):
            assert_close(interpret(packed, size), interpret(tree, size))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.release] * (n % 2)) for n, name in enumerate(NESTS)]
)
def test_the_c_and_the_sdfg_agree(name, build_sdfgs):
    tree = tree_of(NESTS[name])
    assert_same_when_built(build_sdfgs, tree, applied("contract(i, 2, 7, 12, 8, 3, 8)", tree), (1, 19))


@pytest.mark.parametrize(
    "update, reason",
    [
        ("c[i, j] = c[i, j] + c[i, k] * b[k, j]", "depend on each other through c"),
        ("x[i] = x[i] + a[i, k] * b[k, j]", "depend on each other through x"),
        ("c[i, j] = c[i, j] + a[i, j] * b[k, j]", "differs for each row and column"),
        ("c[i, j] = c[i, j] + (b[k, j + 1] if j < i else 0)", "a test may be what keeps an operand valid"),
    ],
)
def test_refusals(update, reason):
    text = f"for i in 0:N\n  for j in 0:N\n    for k in 0:N\n      {update}"
    assert_refused("contract(i, 2, 4, 4, 4, 2, 2)", reason, text)


@pytest.mark.parametrize("order", ["ijk", "ikj", "kij"])
@pytest.mark.parametrize("size", [64, 512])
def test_the_planner_packs_large_products_and_then_leaves_them_alone(order, size):
    heads = "".join(f"{'  ' * depth}for {var} in 0:N\n" for depth, var in enumerate(order))
    tree = tree_of(f"{heads}      c[i, j] = max(c[i, j], a[i, k] + b[k, j])")
    planner = Planner(Candidate(Schedule(), None, tree), Target({"N": size}, 2))
    candidate = planner.plan({"specialize": False}).candidate
    assert (candidate.schedule.actions[-1].name == "contract") == (size == 512)
    assert_close(interpret(candidate.tree, 3), interpret(tree, 3))


def test_a_triangle_may_be_what_keeps_a_divisor_from_zero():
    update = "c[i, j] = c[i, j] + 9 // (a[i, k] - b[k, j])"
    text = f"for i in 0:N\n  for j in 0:i\n    for k in 0:N\n      {update}"
    integers = dict.fromkeys("abc", "int64[N, N]")
    assert_refused("contract(i, 2, 4, 4, 4, 2, 2)", "could divide by zero", text, **integers)
