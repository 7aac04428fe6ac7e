from hotloop.codegen.c.kernel import write_kernel
from tests.schedule.checks import applied, assert_same_when_built
from tests.tree.notation import tree_of

STEPS = """
for n in 0:N
  for i in 0:N
    y[i] = x[N - 1 - i] * 0.5
  s = y[0] + n
  for j in 0:N
    x[j] = y[N - 1 - j] + s
"""


def test_the_threads_start_once_for_all_steps(build_sdfgs):
    changed = applied("parallelize(i); parallelize(j)", tree := tree_of(STEPS))
    lines = [line.strip() for line in write_kernel(changed, None).source.splitlines()]
    assert lines.count("#pragma omp parallel") == 1
    assert lines[lines.index("#pragma omp parallel") + 1].startswith("for (int64_t n = 0;")
    assert_same_when_built(build_sdfgs, tree, changed, (1, 60))
