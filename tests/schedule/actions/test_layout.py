from tests.schedule.checks import assert_becomes, assert_refused


def test_a_temporary_is_transposed_everywhere():
    assert_becomes(
        "transpose(t, 0)",
        """
        for i in 0:N
          for j in 0:2
            t[i, j] = a[i] + j
        b[0] = t[N - 1, 1]
        """,
        """
        for i in 0:N
          for j in 0:2
            t[j, i] = a[i] + float64(j)
        b[0] = t[1, N - 1]
        """,
        t="temporary [N, 2]",
    )


def test_a_loop_reads_its_own_copy():
    assert_becomes(
        "pack(i, a, 0)",
        """
        for i in 0:N
          for j in 0:N
            y[i] = y[i] + a[j, i]
        """,
        """
        for a_packed_i_1 in 0:N
          for a_packed_i in 0:N
            a_packed[a_packed_i_1, a_packed_i] = a[a_packed_i, a_packed_i_1]
        for i in 0:N
          for j in 0:N
            y[i] = y[i] + a_packed[i, j]
        """,
    )


def test_refuses_to_transpose_an_argument():
    assert_refused(
        "transpose(a, 0)",
        "no plain temporary",
        """
        a[0, 0] = 1
        """,
    )


def test_refuses_to_pack_what_the_loop_writes():
    assert_refused(
        "pack(i, a, 0)",
        "i writes a",
        """
        for i in 1:N
          a[i, 0] = a[0, i]
        """,
    )
