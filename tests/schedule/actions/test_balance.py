from tests.schedule.checks import assert_becomes, assert_refused


def test_a_triangle_is_handed_out_in_chunks():
    assert_becomes(
        "balance(i, 4)",
        """
        map i in 0:N
          for j in 0:i
            a[i, j] = 0.0
        """,
        """
        map i in 0:N by 4
          for j in 0:i
            a[i, j] = 0.0
        """,
    )


def test_refuses_a_sequential_loop():
    assert_refused(
        "balance(i, 4)",
        "not split evenly",
        """
        for i in 0:N
          a[i] = 0
        """,
    )
