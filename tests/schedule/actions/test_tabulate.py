from tests.schedule.checks import assert_becomes, assert_refused

STEPS = "s = 1\nfor n in 0:N\n  for i in 0:N\n    x[i] = x[i] + s\n  s = s * 0.5 + {}\ny[0] = s"


def test_a_clock_is_looked_up_and_keeps_its_last_value():
    assert_becomes(
        "tabulate(n, s)",
        STEPS.format("y[n]"),
        """
        s = 1.0
        for n_1 in 0:N
          s_table[n_1] = s
          s = (s * 0.5) + y[n_1]
        for n in 0:N
          s_1 = s_table[n]
          for i in 0:N
            x[i] = x[i] + s_1
          s_1 = (s_1 * 0.5) + y[n]
        y[0] = s
        """,
    )


def test_a_scalar_that_follows_the_grid_is_no_clock():
    assert_refused("tabulate(n, s)", "follows what the loop computes", STEPS.format("x[0]"))


def test_a_clock_that_could_read_out_of_bounds_is_not_run_ahead():
    assert_refused("tabulate(n, s)", "follows what the loop computes", STEPS.format("y[n + 1]"))
