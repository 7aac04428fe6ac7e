import pytest

from tests.schedule.checks import applied, assert_becomes, assert_refused, assert_same_when_built
from tests.tree.notation import tree_of


def test_a_stencil_computes_its_producer_again():
    assert_becomes(
        "inline(i)",
        """
        for i in 0:N
          t[i] = a[i] * 2
        for j in 1:N
          b[j] = t[j] - t[j - 1]
        """,
        """
        for j in 1:N
          b[j] = (a[j] * 2.0) - (a[j - 1] * 2.0)
        """,
        t="temporary [N]",
    )


def test_the_value_keeps_the_type_of_the_temporary():
    assert_becomes(
        "inline(i)",
        """
        for i in 0:N
          t[i] = a[i] * 3
        for j in 0:N
          b[j] = t[j]
        """,
        """
        for j in 0:N
          b[j] = float64(int32((a[j] * 3.0)))
        """,
        t="temporary int32[N]",
    )


def test_a_user_may_overwrite_the_element_that_it_reads():
    assert_becomes(
        "inline(i)",
        """
        for i in 1:N
          t[i - 1] = a[i] * 2
        for j in 1:N
          a[j] = t[j - 1]
        """,
        """
        for j in 1:N
          a[j] = a[j] * 2.0
        """,
        t="temporary [N]",
    )


def test_refuses_a_user_that_overwrites_a_neighbour():
    assert_refused(
        "inline(i)",
        "other iterations of the user change a",
        """
        for i in 1:N
          t[i] = a[i - 1]
        for j in 1:N
          a[j] = t[j]
        """,
        t="temporary [N]",
    )


def test_refuses_a_source_that_changes_in_between():
    assert_refused(
        "inline(i)",
        "the users change a",
        """
        for i in 0:N
          t[i] = a[i]
        a[0] = 0
        for j in 0:N
          b[j] = t[j]
        """,
        t="temporary [N]",
    )


def test_refuses_elements_left_by_an_earlier_iteration():
    assert_refused(
        "inline(i)",
        "was not written",
        """
        for k in 0:N
          for i in k:k + 1
            t[i] = a[k] + k
          b[k] = t[0]
        """,
        t="temporary [N]",
    )


@pytest.mark.parametrize("dtype", ["uint32", "int32"])
def test_a_loop_variable_stays_64_bits_wide(dtype, build_sdfgs):
    fill = "for i in 0:N\n  t[i] = (i - 3) * 2000000000 + x[(i - 3) / 4]\n"
    tree = tree_of(fill + "for j in 0:N\n  y[j] = t[at[j]] + t[0]", t="temporary [N]", at=f"{dtype}[N]")
    assert_same_when_built(build_sdfgs, tree, applied("inline(i)", tree))
