"""For which sizes a claim about indices follows from the loops and branches around it."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import islpy

from hotloop.tree.affine import constant, from_terms, terms
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Name, Op, mentioned, op

_RELATIONS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "==": "=", "!=": "!="}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_MOST_CASES = 8


class Prover:
    """For one claim. What is fixed when the call starts is a parameter, and the rest is a variable."""

    def __init__(
        self,
        is_fixed: Callable[[Expr], bool],
        is_index: Callable[[Expr], bool],
        extreme: Callable[[Expr, bool], Expr | None],
    ) -> None:
        self._is_fixed, self._is_index, self._extreme = is_fixed, is_index, extreme
        self._parameters: dict[Expr, str] = {}
        self._variables: dict[Expr, str] = {}
        self._constraints: list[str] = []

    def condition(self, facts: Sequence[Expr], claim: Expr) -> Expr:
        """A condition on the fixed values that is enough for the claim."""
        self._constraints.append(self._truth(claim, False))
        self._constraints += [self._truth(fact, True) for fact in self._related(facts, claim)]
        head = f"[{', '.join(self._parameters.values())}] -> {{ [{', '.join(self._variables.values())}]"
        cases = _solutions(f"{head} : {' and '.join(self._constraints)} }}")
        if len(cases) > _MOST_CASES:
            return Const(False)
        atoms: dict[object, Expr] = {name: atom for atom, name in self._parameters.items()} | {1: ONE}

        def broken(is_equality: bool, factors: dict) -> Expr:
            return op(
                "!=" if is_equality else "<", from_terms({atoms[k]: n for k, n in factors.items()}), ZERO
            )

        return op("and", *(op("or", *(broken(*each) for each in case)) for case in cases))

    def _related(self, facts: Sequence[Expr], claim: Expr) -> list[Expr]:
        """Inner facts mention outer variables, so one pass from the inside finds nearly all."""
        wanted, found = mentioned(claim), []
        for fact in reversed(facts):
            if any(name in wanted and not self._is_fixed(Name(name)) for name in mentioned(fact)):
                found.append(fact)
                wanted |= mentioned(fact)
        return found

    def _truth(self, test: Expr, holds: bool) -> str:
        """What follows if the test comes out this way."""
        match test:
            case Const(value) if bool(value) != holds:
                return "false"
            case Op("not", (inner,)):
                return self._truth(inner, not holds)
            case Op("and" | "or", parts):
                word = " and " if (test.op == "and") == holds else " or "
                return f"({word.join(self._truth(part, holds) for part in parts)})"
            case Op(relation, (left, right)) if relation in _RELATIONS and self._is_index(left):
                sign = _RELATIONS[relation if holds else _OPPOSITES[relation]]
                return f"{self._affine(left)} {sign} {self._affine(right)}"
        return "true"

    def _affine(self, expr: Expr) -> str:
        parts = (str(n) if atom == ONE else f"{n}*{self._atom(atom)}" for atom, n in terms(expr).items())
        return f"({' + '.join(parts) or 0})"

    def _atom(self, atom: Expr) -> str:
        match atom:
            case Op("min" | "max", args):
                return f"{atom.op}({', '.join(map(self._affine, args))})"
            case _ if self._is_fixed(atom):
                return self._parameters.setdefault(atom, f"p{len(self._parameters)}")
            case Op("//" | "mod", (left, right)) if (divisor := constant(right) or 0) > 0:
                form = "floor({}/{})" if atom.op == "//" else "({} mod {})"
                return form.format(self._affine(left), divisor)
        if atom not in self._variables:
            self._variables[atom] = name = f"x{len(self._variables)}"
            if isinstance(atom, Op) and atom.op == "if":
                test, *arms = atom.args
                cases = (
                    f"({self._truth(test, holds)} and {name} = {self._affine(arm)})"
                    for holds, arm in zip((True, False), arms, strict=True)
                )
                self._constraints.append(f"({' or '.join(cases)})")
            elif isinstance(atom, Op):
                for sign, upper in ((">=", False), ("<=", True)):
                    if (limit := self._extreme(atom, upper)) is not None:
                        self._constraints.append(f"{name} {sign} {self._affine(limit)}")
        return self._variables[atom]


@lru_cache(maxsize=4096)
def _solutions(text: str) -> list[list[tuple[bool, dict]]]:
    """The parameters for which the set may have a point, as alternative lists of constraints."""
    found = islpy.Set(text)
    cases = [] if found.is_empty() else found.params().remove_divs().coalesce().get_basic_sets()
    return [
        [
            (each.is_equality(), {k: n.to_python() for k, n in each.get_coefficients_by_name().items()})
            for each in case.get_constraints()
        ]
        for case in cases
    ]
