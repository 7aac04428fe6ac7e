from hotloop.codegen.sdfg import emit
from hotloop.codegen.sdfg.versions import versioned
from hotloop.measure.source import generate_source
from hotloop.tree.text import show_tree
from tests.schedule.checks import applied, assert_refused, assert_same_when_built
from tests.tree.notation import tidy, tree_of

ROWS = """
map i in 0:N private(t)
  for j in 0:N
    t[j] = a[i, N - j - 1]
  for k in 0:N
    a[i, k] = t[k] / float64(N)
"""


def test_the_general_version_stays():
    tree = applied("specialize(N, 7)", tree_of(ROWS, t="temporary [N]"))
    assert show_tree(versioned(tree)) == tidy("""
        if N == 7
          map i in 0:7 private(t_fixed)
            for j in 0:7
              t_fixed[j] = a_fixed[i, 6 - j]
            for k in 0:7
              a_fixed[i, k] = t_fixed[k] / float64(N)
        else
          map i in 0:N private(t)
            for j in 0:N
              t[j] = a[i, (N - j) - 1]
            for k in 0:N
              a[i, k] = t[k] / float64(N)
        """)


def test_every_size_is_right(build_sdfgs):
    tree = tree_of(ROWS, t="temporary [N]")
    assert_same_when_built(build_sdfgs, tree, applied("specialize(N, 7)", tree), sizes=(1, 2, 7, 13))


def test_only_the_general_version_allocates():
    text = "for i in 0:N\n  t[i] = a[i]\nfor j in 0:N\n  a[j] = t[N - j - 1]"
    code = generate_source(emit(applied("specialize(N, 7)", tree_of(text, t="temporary [N]")))).body
    fast, general = code.partition("__dace_init_")[0].split("} else {")
    assert "new_array" not in fast and "new_array" in general and "delete_array" in general


def test_refuses_a_symbol_that_the_program_sets():
    assert_refused("specialize(k, 1)", "not a free symbol", "let k = 0\na[k] = 1")
