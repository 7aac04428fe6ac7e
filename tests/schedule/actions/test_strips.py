from tests.schedule.checks import assert_becomes, assert_refused


def test_columns_of_a_recurrence_become_parallel():
    assert_becomes(
        "strips(t, j, 4); parallelize(j_strip)",
        """
        for t in 1:N
          s = x[t]
          for j in 0:N
            a[t, j] = a[t - 1, j] * s
        """,
        """
        map j_strip in 0:N:4 private(s)
          for t in 1:N
            s = x[t]
            for j in j_strip:min((j_strip + 4), N)
              a[t, j] = a[t - 1, j] * s
        """,
    )


def test_width_one_moves_sibling_loops_out_together():
    assert_becomes(
        "strips(t, j, 1)",
        """
        for t in 1:N
          for j in 0:N
            u[j] = a[t - 1, j]
          for k in 1:N + 1
            a[t, k - 1] = u[k - 1] + 1
        """,
        """
        for j_strip in 0:N private(u)
          for t in 1:N
            u = a[t - 1, j_strip]
            a[t, j_strip] = u + 1.0
        """,
        u="temporary [N]",
    )


def test_refuses_a_neighbouring_column_of_the_row_before():
    assert_refused(
        "strips(t, j, 4)",
        "depend on each other through a",
        """
        for t in 1:N
          for j in 1:N
            a[t, j] = a[t - 1, j - 1]
        """,
    )


def test_refuses_a_sum_over_the_columns_that_they_use():
    assert_refused(
        "strips(t, j, 4)",
        "both the columns and the rest write s",
        """
        for t in 0:N
          s = 0
          for j in 0:N
            s = s + a[t, j]
          for k in 0:N
            a[t, k] = s
        """,
    )


def test_refuses_a_scalar_that_reads_a_column():
    assert_refused(
        "strips(t, j, 4)",
        "depend on each other through x",
        """
        for t in 0:N
          s = x[0]
          for j in 0:N
            x[j] = x[j] + s
        """,
    )
