# ruff: noqa: E501
from tests.schedule.checks import assert_becomes, assert_refused, assert_same


def test_an_update_in_place_takes_one_sweep():
    assert_becomes(
        "slide(i, k, 1, 3)",
        """
        for i in 1:N - 1
          for j in 0:N
            t[i, j] = a[i - 1, j] + a[i + 1, j]
        for k in 1:N - 1
          for m in 0:N
            a[k, m] = t[k, m]
        """,
        """
        map i_edge in 1:N:3 private(slot_2)
          for i_offset in -1:1
            if ((i_edge + i_offset) >= 1) and ((i_edge + i_offset) < (N - 1))
              let slot_2 = (((((i_edge + i_offset) % 3) - 2) % 3) + (5 * ((i_edge + i_offset) / 3))) + 2
              for j_1 in 0:N
                t[slot_2, j_1] = a[(i_edge + i_offset) - 1, j_1] + a[(i_edge + i_offset) + 1, j_1]
        map i_chunk in 1:N - 1:3 private(slot, slot_1)
          for i_step in 0:min(3, ((N - i_chunk) - 1))
            if i_step < 1
              if (((i_chunk + i_step) + 1) >= 1) and (((i_chunk + i_step) + 1) < (N - 1))
                let slot = ((((((i_chunk + i_step) + 1) % 3) - 2) % 3) + (5 * (((i_chunk + i_step) + 1) / 3))) + 2
                for j in 0:N
                  t[slot, j] = a[i_chunk + i_step, j] + a[(i_chunk + i_step) + 2, j]
            if ((i_chunk + i_step) >= 1) and ((i_chunk + i_step) < (N - 1))
              let slot_1 = (((((i_chunk + i_step) % 3) - 2) % 3) + (5 * ((i_chunk + i_step) / 3))) + 2
              for m in 0:N
                a[i_chunk + i_step, m] = t[slot_1, m]
        """,
        t="temporary [N, N]",
    )


def test_a_ring_serves_neighbouring_rows_in_chunks_of_3():
    assert_same(
        "slide(i, k, 1, 3)",
        """
        for i in 0:N + 9
          t[i] = a[i] * 2
        for k in 1:N + 8
          a[k] = t[k - 1] + t[k + 1]
        """,
        a="[N + 9]",
        t="temporary [N + 9]",
    )


def test_a_ring_serves_neighbouring_rows_in_chunks_of_8():
    assert_same(
        "slide(i, k, 1, 8)",
        """
        for i in 0:N + 9
          t[i] = a[i] * 2
        for k in 1:N + 8
          a[k] = t[k - 1] + t[k + 1]
        """,
        a="[N + 9]",
        t="temporary [N + 9]",
    )


def test_a_ring_serves_neighbouring_rows_in_chunks_of_7():
    assert_same(
        "slide(i, k, 2, 7)",
        """
        for i in 0:N + 9
          t[i] = a[i] * 2
        for k in 1:N + 8
          a[k] = t[k - 1] + t[k + 1]
        """,
        a="[N + 9]",
        t="temporary [N + 9]",
    )


def test_refuses_rows_further_apart_than_the_shift():
    assert_refused(
        "slide(i, k, 1, 8)",
        "more than 1 apart share b",
        """
        for i in 0:N
          b[i] = a[i]
        for k in 0:N - 2
          c[k] = b[k + 2]
        """,
    )


def test_refuses_a_sweep_with_a_recurrence():
    assert_refused(
        "slide(i, k, 1, 8)",
        "depend on each other",
        """
        for i in 1:N
          b[i] = b[i - 1]
        for k in 1:N
          c[k] = b[k]
        """,
    )
