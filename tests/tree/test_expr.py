import math

import pytest

from hotloop.tree.affine import coefficient, evaluate, simplify
from hotloop.tree.expr import Const, UnsupportedError, bare, names, parse, show


@pytest.mark.parametrize(
    ("value", "text"), [(math.inf, "inf"), (-math.inf, "(-inf)"), (math.nan, "nan"), (-1.5, "(-1.5)")]
)
def test_constants_are_spelled_as_dace_reads_them(value, text):
    assert show(Const(value)) == text
    assert parse(text) == Const(value)


def test_cpp_spellings_are_constants_too():
    assert not names(parse("INFINITY + NAN"))


def test_constants_of_different_types_differ():
    assert len({Const(1), Const(1.0), Const(True)}) == 3


@pytest.mark.parametrize("text", ["a[i, j - 1] ** -x", "p if not q and r else int32(s // 2)"])
def test_text_round_trips(text):
    assert parse(show(parse(text))) == parse(text)


@pytest.mark.parametrize("text", ["a < b < c", "f(a, x=1)", "'text'", "a[1:2]"])
def test_what_the_tree_cannot_say_is_unsupported(text):
    with pytest.raises(UnsupportedError):
        parse(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [("n / 2", -3), ("n // 2", -4), ("n % 2", -1), ("mod(n, 2)", 1), ("1 / (n + 7)", None)],
)
def test_integer_division_is_that_of_cpp(text, value):
    assert evaluate(parse(text), {"n": -7}) == value


def test_equal_affine_expressions_get_one_form():
    assert bare(simplify(parse("2 * (i + 1) - i + N - 2"))) == bare(simplify(parse("i + N"))) == "N + i"
    assert [coefficient(parse(text), "i") for text in ("3 - 2 * i", "N", "i * N", "i / 2")] == [
        -2,
        0,
        None,
        None,
    ]
