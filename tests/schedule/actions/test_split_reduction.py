from tests.schedule.checks import assert_becomes, assert_refused


def test_a_sum():
    assert_becomes(
        "split_reduction(i, 3)",
        """
        for i in 0:N
          b[0] = b[0] + a[i]
        """,
        """
        if N > 0
          map i_chunk in 0:3 private(b_part)
            b_part = -0.0
            for i in (N * i_chunk) / 3:((i_chunk + 1) * N) / 3
              b_part = b_part + a[i]
            b_parts[i_chunk] = b_part
          for b_part_chunk in 0:3
            b[0] = b[0] + b_parts[b_part_chunk]
        """,
    )


def test_a_histogram():
    assert_becomes(
        "split_reduction(i, 2)",
        """
        for i in 0:N
          b[at[i]] = b[at[i]] + a[i]
        """,
        """
        if N > 0
          map i_chunk in 0:2 private(b_part)
            for b_part_i in 0:N
              b_part[b_part_i] = -0.0
            for i in (N * i_chunk) / 2:((i_chunk + 1) * N) / 2
              b_part[at[i]] = b_part[at[i]] + a[i]
            for b_part_i_1 in 0:N
              b_parts[i_chunk, b_part_i_1] = b_part[b_part_i_1]
          for b_part_chunk in 0:2
            for b_part_i_2 in 0:N
              b[b_part_i_2] = b[b_part_i_2] + b_parts[b_part_chunk, b_part_i_2]
        """,
        at="int64[N]",
    )


def test_refuses_two_operators():
    assert_refused(
        "split_reduction(i, 2)",
        "each other through s",
        """
        for i in 0:N
          s = s + a[i]
          s = s * b[i]
        """,
    )


def test_refuses_a_guard_that_keeps_an_index_in_bounds():
    assert_refused(
        "split_reduction(i, 2)",
        "a guard may be",
        """
        for i in 0:N
          if k < N
            b[k] = b[k] + a[i]
        """,
    )


def test_refuses_a_loop_without_a_reduction():
    assert_refused(
        "split_reduction(i, 2)",
        "no reduction",
        """
        for i in 0:N
          a[i] = 0
        """,
    )
