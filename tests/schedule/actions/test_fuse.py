from hotloop.tree.expr import bare
from tests.schedule.checks import assert_becomes, assert_refused


def test_a_temporary_contracts_to_a_scalar():
    tree = assert_becomes(
        "fuse(i, j)",
        """
        for i in 0:N
          t[i] = a[i] * 2
        for j in 1:N + 1
          b[j - 1] = t[j - 1]
        """,
        """
        for i in 0:N private(t)
          t = a[i] * 2.0
          b[i] = t
        """,
        t="temporary [N]",
    )
    assert [bare(size) for size in tree.arrays["t"].shape] == []


def test_statements_in_between_move_aside():
    assert_becomes(
        "fuse(i, j)",
        """
        for i in 0:N
          a[i] = 1.0
        s = 2.0
        c[0] = a[0]
        for j in 0:N
          b[j] = s
        """,
        """
        s = 2.0
        for i in 0:N
          a[i] = 1.0
          b[i] = s
        c[0] = a[0]
        """,
    )


def test_refuses_a_consumer_that_reads_ahead():
    assert_refused(
        "fuse(i, j)",
        "reverse a dependence through a",
        """
        for i in 0:N - 1
          a[i] = b[i]
        for j in 0:N - 1
          c[j] = a[j + 1]
        """,
    )


def test_refuses_a_reader_of_scattered_totals():
    assert_refused(
        "fuse(i, j)",
        "reverse a dependence through a",
        """
        for i in 0:N
          a[at[i]] = a[at[i]] + 1
        for j in 0:N
          b[j] = a[j]
        """,
        at="int64[N]",
    )


def test_refuses_a_statement_that_both_depend_on():
    assert_refused(
        "fuse(i, j)",
        "between them uses s",
        """
        for i in 0:N
          a[i] = b[i]
        s = a[0]
        for j in 0:N
          c[j] = s
        """,
    )


def test_refuses_different_lengths():
    assert_refused(
        "fuse(i, j)",
        "differ in length",
        """
        for i in 0:N
          a[i] = 0
        for j in 1:N
          b[j] = 0
        """,
    )
