from hotloop.tree.expr import bare
from tests.schedule.checks import assert_becomes, assert_refused


def test_a_matrix_shrinks_to_a_row():
    tree = assert_becomes(
        "privatize(i)",
        """
        for i in 0:N
          for j in 0:N
            t[i, j] = a[i, j]
          b[i] = t[i, 0] + t[i, N - 1]
        """,
        """
        for i in 0:N private(t)
          for j in 0:N
            t[j] = a[i, j]
          b[i] = t[0] + t[N - 1]
        """,
        t="temporary [N, N]",
    )
    assert [bare(size) for size in tree.arrays["t"].shape] == ["N"]


def test_a_name_that_is_used_again_gets_a_twin():
    assert_becomes(
        "privatize(i)",
        """
        for i in 0:N
          s = a[i]
          b[i] = s * s
        s = 2.0
        c[0] = s
        """,
        """
        for i in 0:N private(s_1)
          s_1 = a[i]
          b[i] = s_1 * s_1
        s = 2.0
        c[0] = s
        """,
    )


def test_refuses_a_row_that_is_only_partly_written():
    assert_refused(
        "privatize(i)",
        "nothing can be private",
        """
        for i in 0:N
          for j in 1:N
            t[j] = a[i, j]
          for k in 0:N
            b[i, k] = t[k]
        """,
        t="temporary [N]",
    )


def test_refuses_a_write_that_data_decides():
    assert_refused(
        "privatize(i)",
        "nothing can be private",
        """
        for i in 0:N
          if a[i] > 1
            s = a[i]
          b[i] = s
        """,
    )


def test_refuses_a_value_that_the_next_outer_iteration_reads():
    assert_refused(
        "privatize(j)",
        "nothing can be private",
        """
        for i in 0:N
          b[i] = s
          for j in 0:N
            s = a[i, j]
        """,
    )
