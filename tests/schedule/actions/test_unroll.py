from tests.schedule.checks import assert_becomes, assert_refused


def test_a_recurrence_keeps_its_order():
    assert_becomes(
        "unroll(i, 2)",
        """
        for i in 2:N
          a[i] = a[i - 1] * b[i]
        """,
        """
        for i in 2:N - 1:2
          a[i] = a[i - 1] * b[i]
          a[i + 1] = a[i] * b[i + 1]
        for i_1 in N - ((N - 2) % 2):N
          a[i_1] = a[i_1 - 1] * b[i_1]
        """,
    )


def test_a_downward_loop():
    assert_becomes(
        "unroll(i, 3)",
        """
        for i in N - 1:1:-1
          a[i - 1] = a[i] * 2.0
        """,
        """
        for i in N - 1:3:-3
          a[i - 1] = a[i] * 2.0
          a[i - 2] = a[i - 1] * 2.0
          a[i - 3] = a[i - 2] * 2.0
        for i_1 in 1 - ((2 - N) % 3):1:-1
          a[i_1 - 1] = a[i_1] * 2.0
        """,
    )


def test_a_whole_number_of_blocks_leaves_no_rest():
    assert_becomes(
        "unroll(i, 2)",
        """
        for i in 0:4
          a[i] = float64(i)
        """,
        """
        for i in 0:3:2
          a[i] = float64(i)
          a[i + 1] = float64((i + 1))
        """,
        a="[4]",
    )


def test_copies_of_private_data_keep_their_aliases():
    assert_becomes(
        "unroll(i, 2)",
        """
        for i in 0:2
          map j in 0:N private(t)
            t[0, 1] = a[j]
            a[j] = flat[1] * 2.0
        """,
        """
        for i in 0:1:2
          map j in 0:N private(t)
            t[0, 1] = a[j]
            a[j] = flat[1] * 2.0
          map j_1 in 0:N private(t_1)
            t_1[0, 1] = a[j_1]
            a[j_1] = flat_1[1] * 2.0
        """,
        t="temporary [2, 2]",
        flat="alias of t [4]",
    )


def test_jam_merges_the_inner_loops():
    assert_becomes(
        "unroll_and_jam(i, 2)",
        """
        for i in 0:N
          s = 0.0
          for j in 0:N
            s = s + a[i, j]
          b[i] = s
        """,
        """
        for i in 0:N - 1:2
          s = 0.0
          s_1 = 0.0
          for j in 0:N
            s = s + a[i, j]
            s_1 = s_1 + a[i + 1, j]
          b[i] = s
          b[i + 1] = s_1
        for i_1 in N - (N % 2):N
          s = 0.0
          for j_1 in 0:N
            s = s + a[i_1, j_1]
          b[i_1] = s
        """,
    )


def test_refuses_to_jam_dependent_rows():
    assert_refused(
        "unroll_and_jam(i, 2)",
        "iterations share a",
        """
        for i in 1:N
          for j in 0:N - 1
            a[i, j] = a[i - 1, j + 1]
        """,
    )


def test_refuses_to_copy_a_loop_that_shapes_an_array():
    assert_refused(
        "unroll(i, 2)",
        "shape follows j",
        """
        for i in 0:N
          for j in 0:N
            t[j] = a[j]
            b[i] = t[j]
        """,
        t="temporary [j + 1]",
    )


def test_refuses_a_step_of_two():
    assert_refused(
        "unroll(i, 2)",
        "step of 1 or -1",
        """
        for i in 0:N:2
          a[i] = 0
        """,
    )


def test_refuses_a_huge_body():
    assert_refused(
        "unroll(i, 1000)",
        "too large",
        """
        for i in 0:N
          a[i] = 0
        """,
    )


def test_a_short_loop_is_written_out():
    assert_becomes(
        "unroll_fully(k)",
        """
        for i in 0:N
          for k in i + 4:i - 1:-2
            y[i] = y[i] * 0.5 + x[k]
        """,
        """
        for i in 0:N
          y[i] = (y[i] * 0.5) + x[i + 4]
          y[i] = (y[i] * 0.5) + x[i + 2]
          y[i] = (y[i] * 0.5) + x[i]
        """,
        x="[N + 4]",
    )


def test_refuses_to_write_out_a_loop_of_unknown_length():
    assert_refused("unroll_fully(i)", "no constant number", "for i in 0:N\n  a[i] = 0")
