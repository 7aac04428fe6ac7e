from tests.schedule.checks import assert_becomes, assert_refused


def test_float32_stays_float32():
    tree = assert_becomes(
        "vector_math",
        """
        for i in 0:N
          b[i] = exp(a[i])
        """,
        """
        for i in 0:N
          b[i] = dace.float32(expf(a[i]))
        """,
        a="float32[N]",
        b="float32[N]",
    )
    assert "float expf(float)" in tree.prelude


def test_float64_only_gets_declarations():
    tree = assert_becomes(
        "vector_math",
        """
        for i in 0:N
          b[i] = exp(a[i])
        """,
        """
        for i in 0:N
          b[i] = exp(a[i])
        """,
    )
    assert "double exp(double)" in tree.prelude


def test_refuses_a_program_without_functions():
    assert_refused(
        "vector_math",
        "no maths function",
        """
        a[0] = 1
        """,
    )


def test_refuses_a_second_time():
    assert_refused(
        "vector_math; vector_math",
        "no maths function",
        """
        a[0] = exp(a[0])
        """,
    )
