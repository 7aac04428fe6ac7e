"""Reasoning about sizes and indices, which are int64 expressions.

A size is fixed if it is known when the call starts. A question about fixed sizes is answered by the example
call, and the answer becomes a guard. A question about loop variables becomes one about fixed sizes.
"""

from functools import reduce

from hotloop.importers.python.entry import Entry
from hotloop.importers.python.prover import Prover
from hotloop.tree.affine import add, constant, from_terms, mul, simplify, sub, terms
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Name, Op, mentioned, names, op, substitute
from hotloop.tree.types import Declarations, dtype_of

SMALL = 2**40
"""Sizes and most integer arguments are below this, so that small multiples of them cannot overflow."""
_LARGE = 2**62


def at_most(left: Expr | int, right: Expr | int) -> Expr:
    return op(">=", sub(right, left), ZERO)


def below(left: Expr | int, right: Expr | int) -> Expr:
    return at_most(add(left, 1), right)


def equal(left: Expr | int, right: Expr | int) -> Expr:
    return op("==", sub(left, right), ZERO)


def within(index: Expr, low: Expr | int, size: Expr | int) -> Expr:
    return op("and", at_most(low, index), below(index, size))


def product(sizes: tuple[Expr, ...] | list[Expr]) -> Expr:
    return reduce(mul, [ONE, *sizes])


class Sizes:
    def __init__(self, entry: Entry, tables: Declarations) -> None:
        self._entry, self._tables = entry, tables
        self.fixed: dict[str, str] = {}
        """The launcher's variable for each fixed symbol."""
        self.extents: set[str] = set()
        """Those that are the length of an axis."""
        self.replaced: dict[str, Expr] = {}
        """What a symbol is known to equal. Loops over equal sizes can then be fused."""
        self.ranges: dict[str, tuple[Expr, Expr]] = {}
        """The least and the greatest value of other symbols and of loop variables."""
        self._facts: list[Expr] = []
        self._least: dict[Expr, int] = {}
        """The guards on sums. Only the strongest for each sum is kept."""
        self._others: dict[str, None] = {}

    def guards(self) -> list[str]:
        return [f"{self.text(total)} >= {least}" for total, least in self._least.items()] + list(self._others)

    def normal(self, expr: Expr) -> Expr:
        return simplify(self._current(expr))

    def _current(self, expr: Expr) -> Expr:
        return expr if self.replaced.keys().isdisjoint(names(expr)) else substitute(expr, self.replaced)

    def is_fixed(self, expr: Expr) -> bool:
        return mentioned(expr) <= self.fixed.keys()

    def text(self, expr: Expr, more: dict[str, str] | None = None) -> str:
        """As Python. `more` spells symbols that are not fixed."""
        if isinstance(expr, Const):
            return f"({expr.value})"
        if isinstance(expr, Name):
            return self.fixed.get(expr.id) or (more or {})[expr.id]
        assert isinstance(expr, Op)
        args = [self.text(arg, more) for arg in expr.args]
        match expr.op:
            case "min" | "max":
                return f"{expr.op}({', '.join(args)})"
            case "if":
                return f"({args[1]} if {args[0]} else {args[2]})"
            case "neg" | "not":
                return f"({'-' if expr.op == 'neg' else 'not '}{args[0]})"
        sign = f" {'%' if expr.op == 'mod' else expr.op} "
        return f"({sign.join(args) or expr.op == 'and'})"

    def example(self, expr: Expr) -> int:
        return expr.value if isinstance(expr, Const) else self._entry.value(self.text(expr))  # type: ignore[return-value]

    def learn(self, fact: Expr) -> None:
        self._facts.append(fact)

    @property
    def depth(self) -> int:
        return len(self._facts)

    def forget(self, depth: int) -> None:
        del self._facts[depth:]

    def holds(self, claim: Expr) -> bool:
        """Whether the claim is true here in every call that passes the guards, which this may add to."""
        claim = self._current(claim)
        if isinstance(claim, Op) and claim.op == "and":
            return all(map(self.holds, claim.args))
        if not self.is_fixed(claim):
            prover = Prover(self.is_fixed, lambda e: dtype_of(e, self._tables) == "int64", self.extreme)
            claim = prover.condition([self._current(fact) for fact in self._facts], claim)
            if self.example(claim):
                self._guard(claim)
                return True
            return False
        if holds := bool(self.example(claim)):
            self._guard(claim)
        return holds

    def decide(self, claim: Expr) -> bool | None:
        """None if it can come out either way."""
        return True if self.holds(claim) else False if self.holds(op("not", claim)) else None

    def _guard(self, claim: Expr) -> None:
        match claim:
            case _ if not names(claim):
                pass
            case Op("and", parts) | Op("or", (_,) as parts):
                for part in parts:
                    self._guard(part)
            case Op(">=", (left, right)):
                self._guard_sum(sub(left, right))
            case Op("<", (left, right)) | Op("not", (Op(">=", (left, right)),)):
                self._guard_sum(sub(sub(right, left), 1))
            case _:
                self._others[self.text(claim)] = None

    def _guard_sum(self, positive: Expr) -> None:
        summands = terms(positive)
        least = -summands.pop(ONE, 0)
        if summands:
            total = from_terms(summands)
            self._least[total] = max(self._least.get(total, least), least)

    def same(self, first: Expr, second: Expr) -> bool:
        difference = self.normal(sub(first, second))
        if (known := constant(difference)) is not None:
            return known == 0
        if not self.holds(equal(difference, 0)):
            return False
        if self.is_fixed(difference):
            self._eliminate(terms(difference))
        return True

    def _eliminate(self, zero: dict[Expr, int]) -> None:
        inner = {name for atom in zero if not isinstance(atom, Name) for name in names(atom)}
        free = [a.id for a, n in zero.items() if isinstance(a, Name) and abs(n) == 1 and a.id not in inner]
        if free:
            name = max(free, key=lambda each: (each not in self.extents, list(self.fixed).index(each)))
            sign = zero.pop(Name(name))
            value = {name: mul(from_terms(zero), -sign)}
            self.replaced = {
                key: simplify(substitute(old, value)) for key, old in self.replaced.items()
            } | value

    def constant(self, expr: Expr) -> int | None:
        """The value of a fixed size. The kernel is then only for calls with that value."""
        if not self.is_fixed(expr := self.normal(expr)):
            return None
        self.same(expr, Const(value := self.example(expr)))
        return value

    def larger(self, first: Expr, second: Expr) -> Expr:
        return self._choice("max", first, second)

    def smaller(self, first: Expr, second: Expr) -> Expr:
        return self._choice("min", first, second)

    def _choice(self, name: str, first: Expr, second: Expr) -> Expr:
        for one, other in ((first, second), (second, first)):
            if self.holds(at_most(other, one) if name == "max" else at_most(one, other)):
                return one
        return simplify(op(name, first, second))

    def extreme(self, expr: Expr, upper: bool) -> Expr | None:
        """A fixed bound on its values."""
        total: Expr = ZERO
        for atom, factor in terms(self._current(expr)).items():
            limit = atom if self.is_fixed(atom) else self._extreme_of(atom, upper == (factor > 0))
            if limit is None:
                return None
            total = add(total, mul(limit, factor))
        return total

    def _extreme_of(self, atom: Expr, upper: bool) -> Expr | None:
        match atom:
            case Name(name) if name in self.ranges:
                return self.extreme(self.ranges[name][upper], upper)
            case Op("min" | "max" | "if", args):
                found = [self.extreme(arg, upper) for arg in args[atom.op == "if" :]]
                known = [each for each in found if each is not None]
                name = atom.op if atom.op != "if" else "max" if upper else "min"
                if not known or (len(known) < len(found) and (atom.op == "if" or (name == "max") == upper)):
                    return None
                return simplify(op(name, *known)) if len(set(known)) > 1 else known[0]
            case Op("mod", (_, divisor)) if self._is_at_least(divisor, 1):
                return self.extreme(sub(divisor, 1), True) if upper else ZERO
            case Op("//", (left, divisor)) if self.is_fixed(divisor) and self._is_at_least(divisor, 1):
                return (limit := self.extreme(left, upper)) and simplify(op("//", limit, divisor))
            case Op("*", (left, right)):
                ends = [self.extreme(each, side) for each in (left, right) for side in (False, True)]
                a, b, c, d = ends
                if a is None or b is None or c is None or d is None:
                    return None
                if self._is_at_least(a, 0) and self._is_at_least(c, 0):
                    return mul(b, d) if upper else mul(a, c)
                return simplify(op("max" if upper else "min", mul(a, c), mul(a, d), mul(b, c), mul(b, d)))
        return None

    def _is_at_least(self, expr: Expr, least: int) -> bool:
        return (limit := self.extreme(expr, False)) is not None and self.holds(at_most(least, limit))

    def fits(self, expr: Expr) -> bool:
        """Whether its value is certain to fit 64 bits."""

        def is_small(limit: Expr) -> bool:
            return all(
                abs(n) < _LARGE // 2 if atom == ONE else isinstance(atom, Name) and abs(n) <= 2**16
                for atom, n in terms(limit).items()
            )

        limits = [self.extreme(expr, upper) for upper in (False, True)]
        return all(n is not None and (is_small(n) or self.holds(within(n, -_LARGE, _LARGE))) for n in limits)
