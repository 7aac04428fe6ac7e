import pytest

from hotloop.tree.races import races
from tests.tree.notation import tree_of


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("map i in 0:N\n  a[i] = b[0]", {}),
        ("for i in 1:N\n  a[i] = a[i - 1]", {}),
        ("map i in 1:N\n  a[i] = a[i - 1]", {"a": True}),
        ("map i in 0:N\n  a[at[i]] = 1", {"a": False}),
        ("map i in 0:N\n  atomic a[at[i]] = a[at[i]] + 1", {}),
        ("map i in 0:N\n  atomic a[0] = a[0] + 1\n  b[i] = a[0]", {"a": True}),
        ("map i in 0:N\n  atomic a[0] = a[0] + a[0]", {"a": True}),
        ("map i in 0:N\n  atomic a[0] = a[0] + 1\n  atomic a[0] = a[0] * 2", {"a": True}),
        ("map i in 0:N\n  s = a[i]\n  b[i] = s", {"s": True}),
        ("map i in 0:N private(s)\n  s = a[i]\n  b[i] = s", {}),
        ("map i in 0:N private(t)\n  atomic t[at[i]] = t[at[i]] + 1\n  a[i] = t[at[i]]", {"t": False}),
        ("map i in 0:N private(t)\n  t[at[i]] = 1\n  a[i] = t[at[i]]", {}),
        ("map i in 0:N private(k)\n  a[i] = k\n  let k = k + 1", {"k": False}),
    ],
)
def test_finds_possible_and_certain_races(text, found):
    assert races(tree_of(text, at="int64[N]", t="temporary [N]")) == found
