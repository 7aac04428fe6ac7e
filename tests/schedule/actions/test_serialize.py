from tests.schedule.checks import assert_becomes, assert_refused


def test_updates_are_no_longer_atomic():
    assert_becomes(
        "serialize(i)",
        """
        map i in 0:N private(s)
          s = b[i]
          atomic a[0] = a[0] + s
        """,
        """
        for i in 0:N
          s = b[i]
          a[0] = a[0] + s
        """,
    )


def test_refuses_a_sequential_loop():
    assert_refused(
        "serialize(i)",
        "not parallel",
        """
        for i in 0:N
          a[i] = 0
        """,
    )
