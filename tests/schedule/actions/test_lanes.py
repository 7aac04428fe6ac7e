from dataclasses import replace

import pytest

from hotloop.schedule.actions.lanes import Lanes
from hotloop.tree.nodes import Assign, Line
from hotloop.tree.walk import walk
from tests.schedule.checks import applied, assert_becomes, assert_refused, assert_same_when_built
from tests.tree.notation import tree_of


def test_a_sum_and_a_maximum():
    assert_becomes(
        "lanes(i, 4)",
        """
        for i in 0:N
          b[0] = b[0] + a[i]
          c[0] = max(c[0], a[i])
        """,
        """
        if N >= 4
          for i_lane in 0:4
            b_lanes[i_lane] = -0.0
            c_lanes[i_lane] = c[0]
          for i in 0:N - 3:4
            for i_lane_1 in 0:4
              b_lanes[i_lane_1] = b_lanes[i_lane_1] + a[i + i_lane_1]
              c_lanes[i_lane_1] = max(c_lanes[i_lane_1], a[i + i_lane_1])
          for i_lane_2 in 0:4
            b[0] = b[0] + b_lanes[i_lane_2]
            c[0] = max(c[0], c_lanes[i_lane_2])
        for i_1 in N - (N % 4):N
          b[0] = b[0] + a[i_1]
          c[0] = max(c[0], a[i_1])
        """,
    )


def test_refuses_a_running_sum():
    assert_refused(
        "lanes(i, 4)",
        "no reduction",
        """
        for i in 0:N
          s = s + a[i]
          b[i] = s
        """,
    )


def test_refuses_a_target_among_its_own_terms():
    assert_refused(
        "lanes(i, 4)",
        "no reduction",
        """
        for i in 0:N
          a[0] = a[0] + a[i]
        """,
    )


def test_refuses_an_integer_sum_of_floats():
    assert_refused(
        "lanes(i, 4)",
        "no reduction",
        """
        for i in 0:N
          n[0] = n[0] + a[i]
        """,
        n="int64[N]",
    )


def test_refuses_a_guard_that_keeps_other_threads_away():
    assert_refused(
        "lanes(j, 4)",
        "no reduction",
        """
        map i in 0:N
          for j in 0:N
            if i == 0
              b[0] = b[0] + a[j]
        """,
    )


def test_refuses_an_outer_loop():
    assert_refused(
        "lanes(i, 4)",
        "not innermost",
        """
        for i in 0:N
          for j in 0:N
            s = s + a[i, j]
        """,
    )


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_gcc_loses_no_term_of_signed_sums(dtype, build_sdfgs):
    text = "for i in 0:N\n  for j in 0:N\n    for l in 0:N\n      a[i, j] = a[i, j] + c[i] * b[j, l]"
    tree = tree_of(text, a=f"{dtype}[N, N]", b=f"{dtype}[N, N]", c=f"{dtype}[N]")
    assert_same_when_built(build_sdfgs, tree, applied("lanes(l, 2)", tree), sizes=(5, 18))


def test_new_statements_name_the_source_line_of_their_sum():
    tree = tree_of("for i in 0:N\n  c[i] = 2 * a[i]\n  b[0] = b[0] + a[i]")
    lines = (replace(node, line=Line("own.py", n)) for n, node in enumerate(tree.body[0].body, 1))
    tree = Lanes("i", 4).apply(replace(tree, body=(replace(tree.body[0], body=tuple(lines)),)))
    found = {(n.target.array, n.line.number) for n, _ in walk(tree.body) if isinstance(n, Assign)}
    assert found == {("c", 1), ("b", 2), ("b_lanes", 2)}
