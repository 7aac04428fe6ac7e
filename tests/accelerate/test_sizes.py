"""What is concluded about symbolic sizes holds at every value."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.importers.fx.sizes import at_most, divided, expression, quotient, symbol, value_at
from hotloop.tree.affine import evaluate

A, B = symbol("a"), symbol("b")
sizes = st.builds(
    lambda *factors: sum(n * term for n, term in zip(factors, (1, A, B, A * B, A * A), strict=True)),
    st.integers(-3, 9),
    *[st.sampled_from([0, 0, 1, 2, 6])] * 4,
)
values = st.fixed_dictionaries({"a": st.integers(2, 40), "b": st.integers(2, 40)})


@settings(max_examples=300, derandomize=True, deadline=None)
@given(sizes, sizes, values)
def test_comparisons_and_divisions_hold_at_any_values(a, b, values):
    x, y = value_at(a, values), value_at(b, values)
    assert evaluate(expression(a * b - a), values) == x * y - x
    assert x <= y or not at_most(a, b)
    if at_most(0, a) and at_most(1, b):
        whole, rest = (value_at(each, values) for each in divided(a, b))
        assert whole * y + rest == x and rest >= 0
        assert quotient(a * b, b) == a


def test_symbols_are_at_least_two_and_may_be_anything_above():
    assert at_most(A + B, A * B) and at_most(2, A)
    assert not at_most(3, A) and not at_most(A, 2**62) and not at_most(A, B)
