import pytest

from hotloop.tree.dependences import can_be_private, carried
from tests.tree.notation import tree_of


@pytest.mark.parametrize(
    ("body", "is_carried"),
    [
        ("a[i] = a[i] + b[i - 1]", False),
        ("a[i] = a[i - 1]", True),
        ("a[i] = a[i + N]", False),
        ("a[i] = a[i + M]", True),
        ("a[i] = a[N - 1 - i]", True),
        ("a[2 * i] = a[2 * i - 1]", False),
        ("a[i / 2] = 0", True),
        ("a[i * M] = 0", True),
        ("a[at[i]] = 0", True),
        ("a[i + at[0]] = 0", False),
        ("a[i, at[i]] = 0", False),
        ("if i == 3\n    a[0] = 1", False),
        ("if b[i] > 0\n    a[0] = 1", True),
        ("if i != 0\n    a[i] = 1\n  else\n    b[0] = a[0]", False),
        ("for j in 0:i\n    a[i, j] = a[j, i]", False),
        ("for j in 0:N\n    a[i, j] = a[j, i]", True),
        ("for j in 0:4\n    a[4 * i + j] = 0", False),
        ("for j in 0:5\n    a[4 * i + j] = 0", True),
        ("for j in 4 * i:min(4 * i + 4, M)\n    a[j] = 0", False),
        ("for j in 4 * i:max(4 * i + 4, M)\n    a[j] = 0", True),
        ("for j in 4 * i:4 * i + 9 - max(5, M)\n    a[j] = 0", False),
        ("for j in 4 * i:4 * i + 9 - min(5, M)\n    a[j] = 0", True),
        ("for j in max(4 * i, M):4 * i + 4\n    a[j] = 0", False),
        ("for j in min(4 * i, M):4 * i + 4\n    a[j] = 0", True),
    ],
)
def test_what_a_loop_carries(body, is_carried):
    tree = tree_of(f"for i in 0:N\n  {body}", at="int64[N]")
    assert carried(tree, (), tree.body[0]) == ({"a"} if is_carried else set())


@pytest.mark.parametrize("step", [1, 2, 4, -3])
@pytest.mark.parametrize("factor", [1, 2, -1])
def test_a_loop_with_a_step_carries_what_running_it_shows(step, factor):
    values = range(1, 40, step) if step > 0 else range(40, 1, step)
    for shift in range(-8, 9):
        header = f"for i in {values.start}:{values.stop}:{step}"
        tree = tree_of(f"{header}\n  a[{factor} * i + 99] = a[{factor} * i + {99 + shift}]")
        meets = any(factor * i == factor * j + shift for i in values for j in values if i != j)
        assert bool(carried(tree, (), tree.body[0])) == meets, shift


def test_an_index_is_no_parameter_once_the_loop_changes_it():
    tree = tree_of("for i in 0:N\n  let k = at[i]\n  a[i + k] = 0", at="int64[N]")
    assert carried(tree, (), tree.body[0]) == {"a", "k"}


@pytest.mark.parametrize(
    ("text", "is_private"),
    [
        ("t[0] = 1\n  a[i] = t[0]", True),
        ("a[i] = t[0]\n  t[0] = 1", False),
        ("t[0] = 1\n  for j in 1:N\n    t[j] = t[j - 1]", True),
        ("t[0] = 1\n  for j in 2:N\n    t[j] = t[j - 2]", False),
        ("for j in 0:N:2\n    t[j] = 1\n  a[i] = t[i]", False),
        ("t[at[i]] = 1\n  a[i] = t[0]", False),
        ("if a[i] > 0\n    t[0] = 1\n  a[i] = t[0]", False),
        ("while a[i] > 0\n    t[0] = 1\n    a[i] = 0\n  b[i] = t[0]", False),
        ("t[0] = a[i]\nb[0] = t[0]", False),
        ("t[0] = a[i]\nt[0] = 1\nb[0] = t[0]", True),
    ],
)
def test_what_can_be_private(text, is_private):
    tree = tree_of(f"for i in 0:N\n  {text}", t="temporary [N]", at="int64[N]")
    assert can_be_private(tree, (), tree.body[0], "t") == is_private


def test_an_argument_is_never_private():
    tree = tree_of("for i in 0:N\n  a[0] = i")
    assert not can_be_private(tree, (), tree.body[0], "a")


def test_an_array_that_is_read_has_that_element():
    tree = tree_of("for i in 0:N\n  for j in 0:M\n    t[j] = a[i]\n  b[i] = t[0]", t="temporary [M]")
    assert can_be_private(tree, (), tree.body[0], "t")
