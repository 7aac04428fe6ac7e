from hotloop.tree.text import show_tree
from tests.schedule.checks import assert_refused, assert_same


def test_the_interior_of_a_periodic_stencil_has_no_test():
    changed = assert_same(
        "split_edges(i)",
        """
        for i in 0:N
          y[i] = x[(i - 1) if i - 1 >= 0 else N - 1] + x[(i + 1) if N - i - 2 >= 0 else 0]
        """,
    )
    assert "] = x[i - 1] + x[i + 1]" in show_tree(changed)


def test_refuses_a_test_on_data():
    assert_refused(
        "split_edges(i)",
        "boundary",
        """
        for i in 0:N
          y[i] = 1 if x[i] >= 0 else 2
        """,
    )


def test_a_wrapped_index_is_plain_in_the_interior():
    changed = assert_same("split_edges(i)", "for i in 0:N\n  y[i] = x[(i + N - 1) % N] + x[mod(i + 2, N)]")
    assert "y[i] = x[i - 1] + x[i + 2]" in show_tree(changed)
