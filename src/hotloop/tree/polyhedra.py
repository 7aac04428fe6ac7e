"""Memory accesses as integer sets, for isl to intersect.

Whatever is not affine is left out of a set, which makes the set larger. That is safe when asking whether two
accesses can meet. It is not safe when asking whether a write is certain, so each set knows if it is exact.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, reduce

import islpy

from hotloop.tree.affine import add, constant, from_terms, mul, terms
from hotloop.tree.expr import ONE, Expr, Load, Name, Op, mentioned, names
from hotloop.tree.nodes import Body, Call, If, Let, Loop, Node, Tree, While
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import accesses, expressions, shape_names, spellings, storage, touches

_COMPARISONS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "==": "="}
_DIVISIONS = {"//": "floor({0}/{1})", "mod": "({0} mod {1})"}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "!=": "=="}


@dataclass(frozen=True)
class Site:
    """One place in the program that reads or writes an array or a symbol."""

    storage: str
    element: Load
    is_write: bool
    node: Node
    around: tuple[tuple[Node, bool], ...]
    """The nodes around it within the analysed body, each with whether it is in an `else`."""
    block: tuple[Expr, ...] = ()
    """For an operand of a call: the extents of `_d0`, `_d1`, ..."""


def sites(tree: Tree, body: Body, wanted: Collection[str]) -> Iterator[Site]:
    """The accesses to the storage in `wanted`, in program order."""
    relevant, symbols = spellings(tree, wanted), {name for name in wanted if name in tree.symbols}

    def visit(body: Body, around: tuple) -> Iterator[Site]:
        for node in body:
            if not touches(node, *relevant):
                continue
            found = accesses(node)
            if symbols:
                # An array whose shape follows a symbol depends on it wherever the array is used.
                layout = shape_names(tree, [load.array for load, _ in found])
                for name in sorted(layout.union(*map(names, expressions(node))) & symbols):
                    yield Site(name, Load(name), False, node, around)
            for load, is_write in found:
                if (owner := storage(tree, load.array)) in wanted:
                    operands = node.operands if isinstance(node, Call) else ()
                    blocks = [o.shape for o in operands if o.element == load and o.written == is_write]
                    yield from (Site(owner, load, is_write, node, around, block) for block in blocks or [()])
            if isinstance(node, Let) and node.name in wanted:
                yield Site(node.name, Load(node.name), True, node, around)
            if isinstance(node, Loop | While | If):
                yield from visit(node.body, (*around, (node, False)))
            if isinstance(node, If):
                yield from visit(node.orelse, (*around, (node, True)))

    return visit(body, ())


@dataclass
class Instances:
    """All executions of one site."""

    variables: dict[str, str] = field(default_factory=dict)
    """isl's name for each loop variable and block position."""
    constraints: list[str] = field(default_factory=list)
    index: list[str | None] = field(default_factory=list)
    """None where the index is not affine."""
    blocks: dict[int, tuple[Expr, str, str]] = field(default_factory=dict)
    """For an index `length * block + offset` with an offset below that length: these three."""
    exact: bool = True


class Polyhedra:
    """Translates the sites of one body. `moving` holds what that body changes; the rest is a parameter."""

    def __init__(self, tree: Tree, moving: Collection[str], around: Body) -> None:
        self.tree, self.moving = tree, {storage(tree, name) for name in moving}
        self.parameters: dict[Expr, str] = {}
        context = Instances()
        for node in around:
            if isinstance(node, Loop):
                self._bound(context, node, self._parameter(Name(node.var)))
        self.context = context.constraints

    def _parameter(self, atom: Expr) -> str:
        return self.parameters.setdefault(atom, f"p{len(self.parameters)}")

    def affine(self, expr: Expr, variables: dict[str, str]) -> str | None:
        parts = []
        for atom, factor in terms(expr).items():
            inside = mentioned(atom)
            if atom == ONE:
                text: str | None = "1"
            elif isinstance(atom, Name) and atom.id in variables:
                text = variables[atom.id]
            elif isinstance(atom, Op) and atom.op in ("min", "max"):
                args = [self.affine(arg, variables) for arg in atom.args]
                text = None if None in args else f"{atom.op}({', '.join(map(str, args))})"
            elif isinstance(atom, Op) and atom.op in _DIVISIONS and not inside.isdisjoint(variables):
                dividend, divisor = self.affine(atom.args[0], variables), constant(atom.args[1]) or 0
                text = _DIVISIONS[atom.op].format(dividend, divisor) if dividend and divisor > 0 else None
            elif any(name in variables or storage(self.tree, name) in self.moving for name in inside):
                text = None
            else:
                text = self._parameter(atom)
            if text is None:
                return None
            parts.append(str(factor) if atom == ONE else f"{factor}*{text}")
        return f"({' + '.join(parts) or 0})"

    def _require(self, found: Instances, left: str | None, relation: str, right: str | None) -> None:
        if left is None or right is None:
            found.exact = False
        else:
            found.constraints.append(f"{left} {relation} {right}")

    def _compare(self, found: Instances, left: str | None, relation: str, right: Expr) -> None:
        """`i < min(a, b)` becomes `i < a and i < b`, where isl would tell all the cases apart."""
        parts = [right] if relation == "=" else _extremes(right, "min" if "<" in relation else "max")
        for part in parts:
            self._require(found, left, relation, self.affine(part, found.variables))

    def _bound(self, found: Instances, loop: Loop, variable: str) -> None:
        self._compare(found, variable, ">=" if loop.step > 0 else "<=", loop.start)
        self._compare(found, variable, "<" if loop.step > 0 else ">", loop.stop)
        if abs(loop.step) > 1:
            start = self.affine(loop.start, found.variables)
            self._require(found, start and f"({variable} - {start}) mod {abs(loop.step)}", "=", "0")

    def _condition(self, found: Instances, test: Expr, holds: bool) -> None:
        if isinstance(test, Op) and test.op == "and" and holds:
            for part in test.args:
                self._condition(found, part, holds)
            return
        relation = (test.op if holds else _OPPOSITES.get(test.op)) if isinstance(test, Op) else None
        if isinstance(test, Op) and relation in _COMPARISONS and dtype_of(test.args[0], self.tree) == "int64":
            left, right = test.args
            self._compare(found, self.affine(left, found.variables), _COMPARISONS[relation], right)
        else:
            found.exact = False

    def instances(self, site: Site, prefix: str) -> Instances:
        found = Instances()

        def declare(name: str) -> str:
            found.variables[name] = f"{prefix}{len(found.variables)}"
            return found.variables[name]

        for node, in_else in site.around:
            if isinstance(node, Loop):
                self._bound(found, node, declare(node.var))
            elif isinstance(node, If):
                self._condition(found, node.condition, not in_else)
            else:
                found.exact = False
        for axis, size in enumerate(site.block):
            variable = declare(f"_d{axis}")
            self._require(found, variable, ">=", "0")
            self._require(found, variable, "<", self.affine(size, found.variables))
        found.index = [self.affine(part, found.variables) for part in site.element.index]
        for axis, part in enumerate(site.element.index):
            if found.index[axis] is None and (split := self._blocked(part, found)):
                found.blocks[axis] = split
        return found

    def _blocked(self, index: Expr, found: Instances) -> tuple[Expr, str, str] | None:
        summands = terms(index)
        products = [
            (atom, *factors)
            for atom in summands
            if isinstance(atom, Op) and atom.op == "*" and not mentioned(atom).isdisjoint(found.variables)
            for factors in (atom.args, atom.args[::-1])
            if mentioned(factors[0]).isdisjoint(found.variables)
        ]
        if len(products) != 1:
            return None
        atom, length, number = products[0]
        number = add(mul(number, summands.pop(atom)), summands.pop(length, 0))
        size, block, offset = (
            self.affine(e, found.variables) for e in (length, number, from_terms(summands))
        )
        if size is None or block is None or offset is None:
            return None
        variables, within = found.variables.values(), [f"0 <= {offset}", f"{offset} < {size}"]
        fits = is_subset(self.set(variables, found.constraints), self.set(variables, within))
        return (length, block, offset) if fits else None

    def set(self, variables: Collection[str], constraints: list[str]) -> str:
        head = f"[{', '.join(self.parameters.values())}] -> {{ [{', '.join(variables)}]"
        return f"{head} : {' and '.join([*self.context, *constraints]) or 'true'} }}"


def _extremes(expr: Expr, name: str) -> list[Expr]:
    """Expressions of which `expr` is the `min`, or the `max`."""
    summands = terms(expr)
    for atom, factor in summands.items():
        if isinstance(atom, Op) and atom.op in ("min", "max") and (atom.op == name) == (factor > 0):
            rest = from_terms({key: value for key, value in summands.items() if key != atom})
            return [part for arg in atom.args for part in _extremes(add(rest, mul(arg, factor)), name)]
    return [expr]


def same_element(first: Instances, second: Instances) -> list[str]:
    pairs = list(zip(first.index, second.index, strict=True))
    for axis, (length, *parts) in first.blocks.items():
        if axis in second.blocks and second.blocks[axis][0] == length:
            pairs += zip(parts, second.blocks[axis][1:], strict=True)
    return [f"{a} = {b}" for a, b in pairs if a and b]


@lru_cache(maxsize=4096)
def _parsed(text: str) -> islpy.Set:
    """Reading a set takes isl far longer than anything that is then asked about it."""
    return islpy.Set(text)


@lru_cache(maxsize=65536)
def are_disjoint(*texts: str) -> bool:
    return reduce(islpy.Set.intersect, map(_parsed, texts)).is_empty()


@lru_cache(maxsize=16384)
def is_subset(inner: str, outer: str) -> bool:
    return _parsed(inner).is_subset(_parsed(outer))
