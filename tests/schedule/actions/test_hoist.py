from hotloop.tree.expr import bare
from tests.schedule.checks import assert_becomes, assert_refused


def test_the_largest_size_is_taken():
    tree = assert_becomes(
        "hoist(t)",
        """
        for i in 0:N
          for j in 0:N - i
            t[j] = a[j]
          b[i] = t[0]
        """,
        """
        for i in 0:N
          for j in 0:N - i
            t[j] = a[j]
          b[i] = t[0]
        """,
        t="temporary [N - i]",
    )
    assert [bare(size) for size in tree.arrays["t"].shape] == ["max(N, 1)"]


def test_refuses_a_size_without_a_bound():
    assert_refused(
        "hoist(t)",
        "no known bound",
        """
        for i in 0:N
          for j in 0:i % 3 + 1
            t[j] = a[j]
          b[i] = t[0]
        """,
        t="temporary [i % 3 + 1]",
    )


def test_refuses_a_bound_that_data_decides():
    assert_refused(
        "hoist(t)",
        "no known bound",
        """
        for i in 0:at[0]
          for j in 0:i + 1
            t[j] = a[j]
          b[i] = t[0]
        """,
        t="temporary [i + 1]",
        at="int64[N]",
    )


def test_refuses_a_fixed_size():
    assert_refused(
        "hoist(t)",
        "no temporary of varying size",
        """
        for i in 0:N
          for j in 0:N
            t[j] = a[j]
          b[i] = t[0]
        """,
        t="temporary [N]",
    )
