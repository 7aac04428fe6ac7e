import pytest

from hotloop.codegen.sdfg import emit
from hotloop.tree.pruning import prune
from hotloop.tree.text import show_tree
from tests.tree.notation import tree_of


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("if N >= 8\n  a[0] = 1\nelse\n  a[1] = 1", "a[0] = 1"),
        ("if (N > 8) and (a[0] > 0)\n  a[0] = 1\nelse\n  a[1] = 1", "a[1] = 1"),
        ("for i in N:8\n  a[i] = 1\nfor j in 0:N:-1\n  a[j] = 1\na[0] = 1", "a[0] = 1"),
        ("for i in N:0:-1\n  a[i] = 1", None),
        ("if M > 8\n  a[0] = 1", None),
        ("if (N == 8) and (a[0] > 0)\n  a[0] = 1", None),
        ("if N * 1000000000 > 0\n  a[0] = 1", None),
        ("if N > 8\n  let k = 1\na[k] = 1", None),
    ],
)
def test_only_what_cannot_run_goes(before, after):
    assert prune(tree_of(before).body, {"N": 8}) == tree_of(after or before).body


def test_a_symbol_in_dead_code_stays_in_the_signature():
    tree = tree_of("if 1 > 2\n  a[0] = M\na[1] = 1")
    assert "M" in emit(tree).arglist(), show_tree(tree)
