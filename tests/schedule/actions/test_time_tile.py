import pytest

from hotloop.tree.text import show_tree
from tests.schedule.checks import applied, assert_refused, assert_same_when_built
from tests.tree.interpreter import assert_close, interpret
from tests.tree.notation import tree_of

STENCILS = {
    "two fields with a boundary and a source": """
        for t in 0:7
          c = 0.1 * t
          for j in 0:N
            e[0, j] = c
          for i in 1:N
            for k in 1:N
              s = h[i, k] - h[i - 1, k - 1]
              e[i, k] = e[i, k] - 0.5 * s
          for p in 0:N - 1
            for q in 0:N - 1
              h[p, q] = h[p, q] - 0.7 * (e[p + 1, q + 1] - e[p, q])
          h[N / 2, N / 3] = h[N / 2, N / 3] + c
        """,
    "rows that wrap around": """
        for t in 0:7
          for i in 0:N
            for j in 0:N
              b[i, j] = 0.5 * (a[i - 1 if i >= 1 else N - 1, j] + a[mod(i + 1, N), j])
          for p in 0:N
            for q in 0:N
              a[p, q] = b[p, q]
        """,
    "both axes wrap around": """
        for t in 0:7
          for i in 0:N
            for j in 0:N
              b[i, j] = 0.4 * (a[mod(i - 1, N), mod(j + 1, N)] + a[mod(i + 1, N), mod(j - 1, N)])
          for p in 0:N
            for q in 0:N
              a[p, q] = b[p, q] + 0.1 * b[p, mod(q + 1, N)]
        """,
    "ghost rows copied from the other end": """
        for t in 0:7
          for j in 0:N
            a[0, j] = a[max(N - 2, 0), j]
            a[N - 1, j] = a[min(1, N - 1), j]
          for i in 1:N - 1
            for k in 0:N
              b[i, k] = 0.5 * (a[i - 1, k] + a[i + 1, k])
          for p in 1:N - 1
            for q in 0:N
              a[p, q] = b[p, q]
        """,
}


@pytest.mark.parametrize("name", STENCILS)
def test_tiles_with_edges_and_interiors_give_the_same_result(name):
    tiled = applied("time_tile(t, 2, 2, 3, 4)", tree := tree_of(STENCILS[name]))
    assert show_tree(tiled).count("map ") == 2
    for size in (1, 2, 5, 15):
        assert_close(interpret(tiled, size), interpret(tree, size))


@pytest.mark.slow
@pytest.mark.parametrize("name", list(STENCILS)[:3])
def test_the_c_and_the_sdfg_agree(name, build_sdfgs):
    tree = tree_of(STENCILS[name])
    assert_same_when_built(build_sdfgs, tree, applied("time_tile(t, 3, 2, 3, 4)", tree), (1, 5, 30))


@pytest.mark.parametrize(
    "statement, reason",
    [
        ("a[i, j] = b[N - 1 - i, j]", "positions far apart share b"),
        ("a[i, j] = b[j, i]", "positions far apart share b"),
        ("a[i, j] = a[i, mod(j - 1, N)] + b[i, j]", "depends on itself"),
        ("a[i, j] = a[i - 1, j] + b[i, j]", "depends on itself"),
        ("total[0] = total[0] + b[i, j]", "positions far apart share total"),
    ],
)
def test_refusals(statement, reason):
    text = f"""
        for t in 0:7
          for i in 0:N
            for j in 0:N
              {statement}
          for p in 0:N
            for q in 0:N
              b[p, q] = a[p, q]
        """
    assert_refused("time_tile(t, 2, 2, 2, 2)", reason, text)
