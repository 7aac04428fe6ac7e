"""What the tests of every action assert. Steps are written as in a schedule, trees as in `tree_of`."""

import pytest

from hotloop.codegen.sdfg import emit
from hotloop.measure.call import call
from hotloop.schedule.action import IllegalError
from hotloop.schedule.schedule import Schedule
from hotloop.search.kernels import built_kernel
from hotloop.tree.text import show_tree
from hotloop.tree.verify import verify
from tests.tree.interpreter import SIZES, assert_close, inputs_for, interpret
from tests.tree.notation import tidy, tree_of


def applied(steps, tree):
    for action in Schedule.parse(steps).actions:
        verify(tree := action.apply(tree))
    return tree


def assert_same(steps, text, **declarations):
    """The changed tree computes the same, in bounds and without a race. Returns it."""
    tree = tree_of(text, **declarations)
    changed = applied(steps, tree)
    for size in SIZES:
        assert_close(interpret(changed, size), interpret(tree, size))
    return changed


def assert_becomes(steps, before, after, **declarations):
    """As `assert_same`, and the tree reads as `after`."""
    changed = assert_same(steps, before, **declarations)
    assert show_tree(changed) == tidy(after)
    return changed


def assert_same_when_built(build_sdfgs, tree, changed, sizes=SIZES):
    """For what the interpreter does not run: calls, and the versions of a specialised tree."""
    for binary in (*build_sdfgs([emit(changed)], saved=True), built_kernel(changed, None, [], 60).binary):
        for size in sizes:
            assert_close(call(binary, inputs_for(tree, size), {"N": size}), interpret(tree, size))


def assert_refused(steps, reason, text, **declarations):
    tree = tree_of(text, **declarations)
    with pytest.raises(IllegalError, match=reason):
        applied(steps, tree)
