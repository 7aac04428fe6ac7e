"""Dependence distances: how far apart on a grid two statements are when they share an element."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import islpy

from hotloop.tree.affine import add, constant, mul, sub, with_simple_index
from hotloop.tree.dependences import by_storage, ordered, orders_before
from hotloop.tree.expr import ZERO, Expr, Load, Op, op, rewrite, subexpressions
from hotloop.tree.nodes import Body, If, Loop, Tree
from hotloop.tree.polyhedra import Polyhedra, Site, same_element, sites
from hotloop.tree.walk import written

REACH = 8
"""A distance up to this is near enough to tile."""
_MOST_SPLITS = 3


@dataclass(frozen=True)
class Distance:
    """The position of the later access minus that of the earlier one lies between `least` and `most`."""

    earlier: Site
    later: Site
    carried: bool
    """Whether the later access is in a later iteration of the time loop."""
    least: float
    most: float
    wraps: bool = False
    """Whether it is measured across the ends of the grid, as if they were joined."""

    @property
    def is_near(self) -> bool:
        return max(-self.least, self.most) <= REACH


def distances(
    tree: Tree,
    around: Body,
    loop: Loop,
    wanted: Collection[str],
    position: Callable[[Site], Expr],
    size: Expr,
) -> Iterator[Distance]:
    """Those of all dependences through the storage in `wanted`, on a grid of `size` positions."""
    polyhedra = Polyhedra(tree, written(loop.body), around)
    for group in by_storage(sites(tree, (loop,), wanted)).values():
        cases = [(n, case, position(site)) for n, site in enumerate(group) for case in _cases(site)]
        early, late = ([(*each, polyhedra.instances(each[1], prefix)) for each in cases] for prefix in "ab")
        for (m, one, here, a), (n, other, there, b) in product(early, late):
            if not (one.is_write or other.is_write):
                continue
            meeting = same_element(a, b) if one.element.array == other.element.array else []
            first, *rest = (" and ".join(ordered(a, b, o)) for o in orders_before(one, other, m < n))
            for carried, orders in ((True, [first]), (False, rest)):
                facts = [*a.constraints, *b.constraints, *meeting, f"(({') or ('.join(orders)}))"]
                variables = ["d", *a.variables.values(), *b.variables.values()]
                options = []
                for turns in (0, 1, -1) if orders else ():
                    source = polyhedra.affine(here, a.variables)
                    sink = polyhedra.affine(add(there, mul(size, turns)), b.variables)
                    known = [f"d = {sink} - {source}"] if source and sink else []
                    if (limits := _limits(polyhedra.set(variables, facts + known))) is None:
                        break
                    options.append(Distance(group[m], group[n], carried, *limits, bool(turns)))
                    if options[-1].is_near:
                        break
                yield from options[-1:]


@lru_cache(maxsize=16384)
def _limits(text: str) -> tuple[float, float] | None:
    """Of the set's first variable, over all values of the parameters. None for an empty set."""
    if (found := islpy.Set(text)).is_empty():
        return None
    least, most = found.dim_min_val(0), found.dim_max_val(0)
    return least.to_python() if least.is_int() else -math.inf, most.to_python() if most.is_int() else math.inf


def _cases(site: Site, splits: int = _MOST_SPLITS) -> Iterator[Site]:
    """An index that wraps around is affine on each side of a test, and each side becomes a site."""
    forks = (part for part in subexpressions(site.element) if _sides(part))
    if not splits or (fork := next(forks, None)) is None:
        yield site
        return
    for test, holds, value in _sides(fork):
        element = _with(site.element, fork, value)
        around = (*site.around, (If(test, ()), not holds))
        yield from _cases(replace(site, element=element, around=around), splits - 1 if value != fork else 0)


def _with(element: Load, old: Expr, new: Expr) -> Load:
    changed = with_simple_index(rewrite(element, lambda part: new if part == old else part))
    assert isinstance(changed, Load)
    return changed


def _sides(part: Expr) -> list[tuple[Expr, bool, Expr]]:
    """Tests that together cover every case, each with its outcome and the expression's value then."""
    match part:
        case Op("if", (test, first, second)):
            return [(test, True, first), (test, False, second)]
        case Op("mod" | "%", (value, size)) if constant(size) is None or (constant(size) or 0) > REACH:
            # Only `mod` brings a negative number into the range.
            starts = [sub(0, size), ZERO, size][part.op == "%" :]
            sides: list[tuple[Expr, bool, Expr]] = [
                (op("<", value, starts[0]), True, part),
                (op(">=", value, mul(size, 2)), True, part),
            ]
            for start in starts:
                within = op("and", op(">=", value, start), op("<", value, add(start, size)))
                sides.append((within, True, sub(value, start)))
            return sides
    return []
