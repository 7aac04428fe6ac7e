from hotloop.schedule.draft import Target
from hotloop.schedule.plan import Planner
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from tests.schedule.checks import assert_becomes, assert_refused, assert_same
from tests.tree.notation import tree_of


def test_a_row_of_sums_stays_in_a_tile():
    assert_becomes(
        "register_tile(k, 2)",
        """
        for k in 0:N
          for j in 0:N
            y[j] = y[j] + a[k, j]
        """,
        """
        if N > 0
          for j_block in 0:N - 1:2
            for j_load in 0:2
              y_tile[j_load] = y[j_block + j_load]
            for k in 0:N
              for j in 0:2
                y_tile[j] = y_tile[j] + a[k, j + j_block]
            for j_store in 0:2
              y[j_block + j_store] = y_tile[j_store]
        if (N % 2) > 0
          for k_1 in 0:N
            for j_1 in N - (N % 2):N
              y[j_1] = y[j_1] + a[k_1, j_1]
        """,
    )


def test_rows_that_data_picks():
    assert_same(
        "register_tile(k, 4)",
        """
        for k in 0:N
          let r = at[k]
          for j in 0:N
            y[j] = y[j] * 0.5 + a[r, j]
        """,
        at="int64[N]",
    )


def test_an_empty_loop_touches_nothing():
    assert_same(
        "register_tile(k, 2)",
        """
        for i in 0:N + 1
          for k in i:N
            for j in 0:N
              b[i, j] = b[i, j] + a[k, j]
        """,
    )


def test_refuses_a_row_that_moves():
    assert_refused(
        "register_tile(k, 2)",
        "updates no row",
        """
        for k in 0:N
          for j in 0:N
            a[k, j] = y[j]
        """,
    )


def test_jammed_rows_are_held_together():
    changed = assert_same(
        "unroll_and_jam(i, 2); register_tile(k, 2)",
        """
        for i in 0:N
          for k in 0:3
            for j in 0:N
              b[i, j] = b[i, j] + a[i + k, j + k]
        """,
        a="[N + 2, N + 2]",
    )
    assert sum("_tile" in name for name in changed.arrays) == 2


def test_refuses_rows_that_may_be_the_same():
    assert_refused(
        "register_tile(k, 2)",
        "updates no row",
        """
        for i in 0:N
          for k in 0:N
            for j in 0:N
              b[i, j] = b[i, j] + b[N - 1 - i, j]
        """,
    )


def test_the_planner_tiles_a_window_that_slides_along_a_diagonal():
    text = """
        for i in 0:N
          for k in 0:N
            for j in 0:N
              b[i, j] = b[i, j] + a[i + k, j + k] * x[k]
        """
    start = Candidate(Schedule(), None, tree_of(text, a="[2 * N, 2 * N]"))
    steps = str(Planner(start, Target({"N": 200}, 2)).plan({"specialize": False}).candidate.schedule)
    assert "register_tile" in steps
    assert_same(steps, text, a="[2 * N, 2 * N]")
