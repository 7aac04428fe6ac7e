from tests.schedule.checks import assert_becomes, assert_refused


def test_scalars_dead_stores_and_single_trips_go():
    assert_becomes(
        "clean",
        """
        for i in 0:N
          let k = N - i - 1
          s = a[k] * 2
          t[i] = s
          for j in 0:1
            b[i + j] = s + 1
        """,
        """
        for i in 0:N
          b[i] = (a[(N - i) - 1] * 2.0) + 1.0
        """,
        t="temporary [N]",
    )


def test_a_value_keeps_the_type_of_its_variable():
    assert_becomes(
        "clean",
        """
        n = a[0] * 3
        b[0] = n
        """,
        """
        b[0] = float64(int32((a[0] * 3.0)))
        """,
        n="temporary int32",
    )


def test_private_data_of_a_single_trip_passes_to_the_threads():
    assert_becomes(
        "clean",
        """
        map i in 0:N
          for j in 0:1 private(s)
            s = a[i] + 1.0
            b[i] = s * s
        """,
        """
        map i in 0:N private(s)
          s = a[i] + 1.0
          b[i] = s * s
        """,
    )


def test_refuses_to_move_a_read_past_a_write():
    assert_refused(
        "clean",
        "nothing to clean",
        """
        s = a[0]
        a[0] = b[0]
        b[0] = s
        """,
    )


def test_refuses_to_move_a_read_into_a_loop_that_changes_it():
    assert_refused(
        "clean",
        "nothing to clean",
        """
        s = x
        for i in 0:N
          x = x + s
        """,
        x="float64",
    )


def test_a_variable_that_gives_way_to_a_constant_stays_64_bits_wide():
    assert_becomes("clean", "for i in 5:6\n  y[0] = i * 2000000000", "y[0] = float64((5 * 2000000000))")
