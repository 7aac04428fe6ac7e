from hotloop.codegen.c import parameters
from hotloop.schedule.actions.fission import Fission
from hotloop.tree.expr import bare
from tests.schedule.checks import assert_becomes, assert_refused
from tests.tree.notation import tree_of


def test_a_scalar_that_crosses_gets_a_dimension():
    tree = assert_becomes(
        "fission(i, 1)",
        """
        map i in 1:N private(s)
          s = a[i]
          b[i] = s * s
        """,
        """
        map i in 1:N
          s_1[i - 1] = a[i]
        map i_1 in 1:N
          b[i_1] = s_1[i_1 - 1] * s_1[i_1 - 1]
        """,
    )
    assert [bare(size) for size in tree.arrays["s_1"].shape] == ["max((N - 1), 1)"]


def test_refuses_a_backward_dependence():
    assert_refused(
        "fission(i, 1)",
        "reverse a dependence through b",
        """
        for i in 1:N
          a[i] = b[i - 1]
          b[i] = a[i]
        """,
    )


def test_refuses_a_temporary_as_long_as_data_says():
    assert_refused(
        "fission(i, 1)",
        "data decides the length",
        """
        for i in 0:at[0]
          s = a[i]
          b[i] = s
        """,
        at="int64[N]",
    )


def test_refuses_bounds_that_the_body_overwrites():
    assert_refused(
        "fission(i, 1)",
        "the bounds read at",
        """
        map i in 1:at[0]
          at[i - 1] = 0
          b[i] = 1
        """,
        at="int64[N]",
    )


def test_refuses_a_position_outside_the_body():
    assert_refused(
        "fission(i, 1)",
        "no statement 1",
        """
        for i in 0:N
          a[i] = 0
        """,
    )


def test_a_symbol_that_only_dead_code_reads_does_not_become_an_argument():
    tree = tree_of("""
        map i in 2:N private(k)
          if i == 1
            a[k] = 1
          let k = i
          b[k] = 2
        """)
    assert parameters(Fission("i", 1).apply(tree)) == parameters(tree) == ["a", "b", "N"]
