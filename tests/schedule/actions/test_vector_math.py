from hotloop.codegen.c.kernel import write_kernel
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
          b[i] = exp(a[i])
        """,
        a="float32[N]",
        b="float32[N]",
    )
    assert "float hl_simd_expf(float)" in write_kernel(tree, None).source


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
    assert "double hl_simd_exp(double)" in write_kernel(tree, None).source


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
