from tests.schedule.checks import assert_becomes, assert_refused


def test_a_guarded_sum_adds_zero():
    assert_becomes(
        "select(j)",
        """
        for j in 0:N
          if x[j] > 1
            s = x[j] * 2.0
            y[0] = y[0] + s
        """,
        """
        for j in 0:N
          taken = x[j] > 1.0
          s = x[j] * 2.0
          y[0] = y[0] + (s if taken else (-0.0))
        """,
        y="[1]",
    )


def test_a_condition_is_read_before_its_branches_change_it():
    assert_becomes(
        "select(j)",
        """
        for j in 0:N
          if x[j] > 1
            x[j] = 0
          else
            y[j] = x[j]
        """,
        """
        for j in 0:N
          taken = x[j] > 1.0
          x[j] = 0.0 if taken else x[j]
          y[j] = x[j] if (not taken) else y[j]
        """,
    )


def test_refuses_a_guard_that_keeps_a_read_in_bounds():
    assert_refused(
        "select(j)",
        "keep x in bounds",
        """
        for j in 0:N
          if j > 0
            y[j] = x[j - 1]
        """,
    )


def test_refuses_an_integer_division():
    assert_refused(
        "select(j)",
        "may trap",
        """
        for j in 0:N
          if at[j] > 0
            y[j] = j / at[j]
        """,
        at="int64[N]",
    )


def test_refuses_a_function_that_may_divide():
    text = "for j in 0:N\n  if at[j] != 0\n    y[j] = (j // at[j]) * 0.5"
    assert_refused("select(j)", "may trap", text, at="int64[N]")


def test_a_read_that_a_test_can_skip_proves_no_bounds():
    text = "for j in 0:N\n  y[j] = x[j + 1] if j < N - 1 else 0.0\n  if j < N - 1\n    x[j + 1] = 2.0"
    assert_refused("select(j)", "keep x in bounds", text)
