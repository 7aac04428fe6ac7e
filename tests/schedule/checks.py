"""What the tests of every action assert. Steps are written as in a schedule, trees as in `tree_of`."""

import pytest

from hotloop.schedule.action import IllegalError
from hotloop.schedule.schedule import Schedule
from hotloop.tree.text import show_tree
from tests.tree.interpreter import SIZES, assert_close, interpret
from tests.tree.notation import tidy, tree_of


def applied(steps, tree):
    for action in Schedule.parse(steps).actions:
        tree = action.apply(tree)
    return tree


def assert_becomes(steps, before, after, **declarations):
    """The tree reads as `after`, and still computes the same, in bounds and without a race. Returns it."""
    tree = tree_of(before, **declarations)
    changed = applied(steps, tree)
    assert show_tree(changed) == tidy(after)
    for size in SIZES:
        assert_close(interpret(changed, size), interpret(tree, size))
    return changed


def assert_refused(steps, reason, text, **declarations):
    tree = tree_of(text, **declarations)
    with pytest.raises(IllegalError, match=reason):
        applied(steps, tree)
