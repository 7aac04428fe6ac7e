from tests.schedule.checks import assert_becomes, assert_refused


def test_a_parallel_nest_stays_parallel():
    assert_becomes(
        "interchange(i)",
        """
        map i in 0:N
          for j in 0:N
            a[j, i] = b[j, i]
        """,
        """
        map j in 0:N
          for i in 0:N
            a[j, i] = b[j, i]
        """,
    )


def test_a_triangle():
    assert_becomes(
        "interchange(i)",
        """
        for i in 0:N
          for j in 0:i
            a[i, j] = a[i, j] + b[j]
        """,
        """
        for j in 0:N - 1
          for i in max(0, (j + 1)):N
            a[i, j] = a[i, j] + b[j]
        """,
    )


def test_a_reduction_with_a_private_scalar():
    assert_becomes(
        "interchange(i)",
        """
        for i in 0:N
          for j in 0:N
            s = a[j, i]
            b[0] = b[0] + s
        """,
        """
        for j in 0:N
          for i in 0:N
            s = a[j, i]
            b[0] = b[0] + s
        """,
    )


def test_refuses_a_diagonal_dependence():
    assert_refused(
        "interchange(i)",
        "reverse a dependence through a",
        """
        for i in 1:N
          for j in 0:N - 1
            a[i, j] = a[i - 1, j + 1]
        """,
    )


def test_refuses_a_diagonal_dependence_in_a_downward_loop():
    assert_refused(
        "interchange(i)",
        "reverse a dependence through a",
        """
        for i in 1:N
          for j in N - 1:0:-1
            a[i, j] = a[i - 1, j - 1]
        """,
    )


def test_refuses_an_imperfect_nest():
    assert_refused(
        "interchange(i)",
        "not a single loop",
        """
        for i in 0:N
          b[i] = 0
          for j in 0:N
            a[i, j] = 0
        """,
    )


def test_refuses_bounds_that_data_decides():
    assert_refused(
        "interchange(i)",
        "not triangular",
        """
        for i in 0:N
          for j in 0:at[i]
            a[i, j] = 0
        """,
        at="int64[N]",
    )
