from tests.schedule.checks import assert_becomes, assert_refused


def test_independent_iterations_with_a_scratch_row():
    assert_becomes(
        "parallelize(i)",
        """
        for i in 0:N
          for j in 0:N
            t[j] = a[i, j]
          for k in 0:N
            a[i, k] = t[N - k - 1]
        """,
        """
        map i in 0:N private(t)
          for j in 0:N
            t[j] = a[i, j]
          for k in 0:N
            a[i, k] = t[(N - k) - 1]
        """,
        t="temporary [N]",
    )


def test_even_and_odd_elements_never_meet():
    assert_becomes(
        "parallelize(i)",
        """
        for i in 0:N
          a[2 * i] = a[2 * i + 1]
        """,
        """
        map i in 0:N
          a[2 * i] = a[(2 * i) + 1]
        """,
        a="[2 * N]",
    )


def test_refuses_a_recurrence():
    assert_refused(
        "parallelize(i)",
        "each other through a",
        """
        for i in 1:N
          a[i] = a[i - 1]
        """,
    )


def test_refuses_a_scatter():
    assert_refused(
        "parallelize(i)",
        "each other through a",
        """
        for i in 0:N
          a[at[i]] = b[i]
        """,
        at="int64[N]",
    )


def test_refuses_a_scalar_that_is_read_afterwards():
    assert_refused(
        "parallelize(i)",
        "through s",
        """
        for i in 0:N
          s = a[i]
        b[0] = s
        """,
    )


def test_refuses_a_carried_symbol():
    assert_refused(
        "parallelize(i)",
        "through a, k",
        """
        let k = 0
        for i in 0:N
          a[k] = i
          let k = k + 1
        """,
    )


def test_refuses_a_symbol_that_one_iteration_sets():
    assert_refused(
        "parallelize(i)",
        "through k",
        """
        for i in 0:N
          if i == 0
            let k = at[0]
        a[k] = 1
        """,
        at="int64[N]",
    )


def test_refuses_a_dependence_through_an_alias():
    assert_refused(
        "parallelize(i)",
        "through a",
        """
        for i in 0:N
          a[i, 0] = flat[i]
        """,
        a="[N, N]",
        flat="alias of a [N * N]",
    )


def test_refuses_nested_threads():
    assert_refused(
        "parallelize(j)",
        "inside a parallel loop",
        """
        map i in 0:N
          for j in 0:N
            a[i, j] = 0
        """,
    )


def test_refuses_an_unknown_loop():
    assert_refused(
        "parallelize(j)",
        "there is no loop j",
        """
        for i in 0:N
          a[i] = 0
        """,
    )
