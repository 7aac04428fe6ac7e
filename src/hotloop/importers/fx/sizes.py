"""Sizes and strides: integers, or polynomials in symbols that are each at least 2.

Nothing is decided from an example. What depends on the value of a symbol is `Unsupported`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

from hotloop.tree import layers
from hotloop.tree.expr import ZERO, Const, Expr, Name

LEAST = 2
_LARGE = 1009
Terms = Iterable[tuple[tuple[str, ...], int]]


class Unsupported(Exception):
    """Why operators stay with PyTorch."""


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[tuple[tuple[str, ...], int], ...]
    """The symbols and the coefficient of each, the highest first. It is no constant."""

    def __repr__(self) -> str:
        return " + ".join("*".join([*[str(n)] * (n != 1 or not names), *names]) for names, n in self.terms)

    def __add__(self, other: "Size") -> "Size":
        return _collected((*self.terms, *_terms(other)))

    def __mul__(self, other: "Size") -> "Size":
        return _collected((tuple(sorted(a + b)), m * n) for a, m in self.terms for b, n in _terms(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: "Size") -> "Size":
        return -self + other


Size = int | Polynomial


def symbol(name: str) -> Polynomial:
    return Polynomial((((name,), 1),))


def _terms(size: Size) -> Terms:
    return size.terms if isinstance(size, Polynomial) else [((), size)] if size else []


def _collected(terms: Terms) -> Size:
    sums: dict[tuple[str, ...], int] = defaultdict(int)
    for names, n in terms:
        sums[names] += n
    kept = sorted((term for term in sums.items() if term[1]), key=lambda t: (len(t[0]), t[0]), reverse=True)
    return Polynomial(tuple(kept)) if kept and kept[0][0] else sums[()]


def product(sizes: Iterable[Size]) -> Size:
    return reduce(lambda total, size: total * size, sizes, 1)  # type: ignore[arg-type, return-value]


def value_at(size: Size, values: Mapping[str, Any]) -> Any:
    return sum(reduce(lambda total, name: total * values[name], names, n) for names, n in _terms(size))


def rough(size: Size) -> int:
    """With large symbols, for choices that cannot make a result wrong."""
    return size if isinstance(size, int) else sum(n * _LARGE ** len(names) for names, n in size.terms)


def expression(size: Size) -> Expr:
    monomials = [layers.product([*map(Name, names)]) for names, _ in _terms(size)]
    return layers.linear(monomials, [Const(n) for _, n in _terms(size)], ZERO)


def at_most(a: Size, b: Size) -> bool:
    """Whether that is sure: counted from `LEAST`, the difference has no negative coefficient."""
    if isinstance(difference := b - a, int):
        return difference >= 0
    shifted = _collected(
        (kept, n * LEAST ** (len(names) - count))
        for names, n in difference.terms
        for count in range(len(names) + 1)
        for kept in combinations(names, count)
    )
    return all(n >= 0 for _, n in _terms(shifted))


def smaller(a: Size, b: Size) -> Size:
    if not (at_most(a, b) or at_most(b, a)):
        raise Unsupported(f"either {a} or {b} may be the smaller")
    return a if at_most(a, b) else b


def divided(a: Size, b: Size) -> tuple[Size, Size]:
    """A quotient and a remainder that is not negative. Between polynomials, it may still exceed `b`."""
    if isinstance(a, int) and isinstance(b, int):
        return divmod(a, b)
    (lead, factor), *_ = _terms(b)
    whole: Size = 0
    rest = a
    while steps := [
        (left, n // factor)
        for names, n in _terms(rest)
        if (left := _without(names, lead)) is not None and (n % factor == 0 or (not names and n // factor))
    ]:
        whole, rest = whole + (step := _collected(steps[:1])), rest - step * b
    return (whole, rest) if at_most(0, rest) and at_most(0, whole) else (0, a)


def _without(names: tuple[str, ...], others: tuple[str, ...]) -> tuple[str, ...] | None:
    left = list(names)
    for name in others:
        if name not in left:
            return None
        left.remove(name)
    return tuple(left)


def quotient(a: Size, b: Size) -> Size | None:
    """None unless `b` always divides `a`."""
    whole, rest = divided(a, b)
    return None if rest else whole


def size_of(value: Any, names: dict[Any, str]) -> Size:
    """Of an integer, or of PyTorch's symbolic one. `names` gets the name of each of SymPy's symbols."""
    expr = value.node.expr if hasattr(value, "node") else value
    if isinstance(expr, int) or expr.is_Integer:
        return int(expr)
    if expr.is_Symbol and expr.is_integer:
        return symbol(names.setdefault(expr, f"s{len(names)}"))
    parts, kind = [size_of(arg, names) for arg in expr.args], type(expr).__name__
    if kind == "Add":
        return sum(parts)
    if kind == "Mul":
        return product(parts)
    if kind in ("Pow", "PowByNatural") and isinstance(parts[1], int) and parts[1] > 0:
        return product(parts[:1] * parts[1])
    if kind in ("Min", "Max"):
        sign = 1 if kind == "Min" else -1
        return reduce(smaller, (part * sign for part in parts)) * sign
    if kind in ("FloorDiv", "CleanDiv") and (whole := quotient(*parts)) is not None:
        return whole
    raise Unsupported(f"the size {expr} is no polynomial")


def is_sure(condition: Any, names: dict[Any, str]) -> bool:
    """Whether a relation of SymPy's holds at all sizes."""
    if not condition.is_Relational:
        return bool(condition.is_Atom and condition)
    a, b = (size_of(each, names) for each in condition.args)
    holds = {"<=": at_most(a, b), "<": at_most(a + 1, b), ">=": at_most(b, a), ">": at_most(b + 1, a)}
    return (holds | {"==": a == b, "!=": holds["<"] or holds[">"]})[condition.rel_op]
