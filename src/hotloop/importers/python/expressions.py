"""Evaluates expressions on symbolic values."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from hotloop.importers.python import indexing, library, python_functions
from hotloop.importers.python.arrays import allocate, as_array, moved, store
from hotloop.importers.python.branches import branch, choice
from hotloop.importers.python.calls import Calls
from hotloop.importers.python.flow import bound
from hotloop.importers.python.frames import Frame
from hotloop.importers.python.iterables import iterable, known_length, length, listed, rows
from hotloop.importers.python.loops import Carried
from hotloop.importers.python.mixed import has_one_dtype, rank_of, widest
from hotloop.importers.python.operators import operate, truth
from hotloop.importers.python.reductions import METHODS
from hotloop.importers.python.scalars import BOOL, INT, expr_of, index_of, is_integer, known
from hotloop.importers.python.values import (
    Bound,
    NotCompiled,
    Outside,
    Scalar,
    Steps,
    Unsupported,
    View,
    describe,
    is_known,
    is_number,
    type_of,
)
from hotloop.tree.blocks import position
from hotloop.tree.expr import ONE, ZERO, Expr, mentioned, op

_WRITTEN_OUT = 16
"""A comprehension with up to so many items gives a plain list."""


class Expressions(Calls):
    def evaluate(self, node: ast.expr) -> Any:
        with self.at(node):
            value = self._evaluate(node)
        return self.owned(value) if type(value) is list else value

    def _evaluate(self, node: ast.expr) -> Any:
        b, evaluate = self.b, self.evaluate
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.lookup(name)
            case ast.BinOp(left, kind, right):
                return operate(b, type(kind), self.plain(evaluate(left)), self.plain(evaluate(right)))
            case ast.UnaryOp(ast.Not(), operand):
                holds = self.test(operand)
                return not holds if isinstance(holds, bool) else Scalar(op("not", holds), BOOL)
            case ast.UnaryOp(kind, operand):
                return operate(b, type(kind), evaluate(operand))
            case ast.BoolOp(kind, values):
                return self._lazily(isinstance(kind, ast.And), [partial(evaluate, each) for each in values])
            case ast.Compare():
                return self._comparison(node)
            case ast.IfExp(test, then, otherwise):
                if isinstance(holds := self.test(test), bool):
                    return evaluate(then if holds else otherwise)
                return choice(b, self.frame, holds, partial(evaluate, then), partial(evaluate, otherwise))
            case ast.Tuple(parts):
                return tuple(self._unpacked(parts))
            case ast.List(parts):
                return self._unpacked(parts)
            case ast.Dict(keys, values) if None not in keys:
                pairs = zip(keys, values, strict=True)
                return self.owned_table({known(b, evaluate(key)): evaluate(one) for key, one in pairs if key})
            case ast.Slice(start, stop, step):
                return slice(*(each and evaluate(each) for each in (start, stop, step)))
            case ast.Subscript(owner, key):
                return self.item(evaluate(owner), self.plain(evaluate(key)))
            case ast.Attribute(owner, name):
                return self.attribute(evaluate(owner), name)
            case ast.Call(function, args, keywords):
                callee, given, named = evaluate(function), self._unpacked(args), dict[str, Any]()
                for each in keywords:
                    value = evaluate(each.value)
                    named |= {each.arg: value} if each.arg else self.table(value)
                return self.call(callee, given, named)
            case ast.Lambda():
                return self.closure(node)
            case ast.ListComp() | ast.GeneratorExp():
                return self._comprehension(node)
            case ast.NamedExpr(target, value):
                self.assign(target, result := evaluate(value))
                return result
        raise NotCompiled(f"an expression of the kind {type(node).__name__} is not compiled")

    def test(self, node: ast.expr) -> bool | Expr:
        """Only the truth of the value counts, so the operands of `and` and `or` may differ in type."""
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                parts = [partial(self._as_bool, each) for each in node.values]
                return truth(self.b, self._lazily(isinstance(node.op, ast.And), parts))
            if isinstance(node, ast.IfExp) and not isinstance(holds := self.test(node.test), bool):
                arms = (partial(self._as_bool, each) for each in (node.body, node.orelse))
                return truth(self.b, choice(self.b, self.frame, holds, *arms))
            if isinstance(node, ast.IfExp):
                return self.test(node.body if holds else node.orelse)
            return truth(self.b, self.evaluate(node))

    def _as_bool(self, node: ast.expr) -> Any:
        return holds if isinstance(holds := self.test(node), bool) else Scalar(holds, BOOL)

    def _lazily(self, is_and: bool, parts: Sequence[Callable[[], Any]]) -> Any:
        b, first, later = self.b, parts[0](), []
        if not parts[1:]:
            return first
        if isinstance(holds := truth(b, first), bool):
            return self._lazily(is_and, parts[1:]) if holds == is_and else first

        def rest() -> Any:
            later.append(self._lazily(is_and, parts[1:]))
            return later[0]

        is_bool = is_number(first) and type_of(first).dtype == "bool"
        settled = (bool if type_of(first).weak else np.bool)(not is_and) if is_bool else first
        result = choice(
            b, self.frame, holds, *((rest, lambda: settled) if is_and else (lambda: settled, rest))
        )
        if isinstance(result, Scalar) and result.dtype == "bool" and later:
            b.conditions[result.expr] = op(
                "and" if is_and else "or", b.meaning(holds), b.meaning(expr_of(later[0]))
            )
        return result

    def _comparison(self, node: ast.Compare) -> Any:
        values = [self.evaluate(node.left)]

        def link(kind: ast.cmpop, right: ast.expr) -> Any:
            values.append(self.evaluate(right))
            return self._compare(kind, *values[-2:])

        return self._lazily(
            True, [partial(link, *pair) for pair in zip(node.ops, node.comparators, strict=True)]
        )

    def _compare(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(kind, ast.Is | ast.IsNot):
            is_plain = any(each is None or isinstance(each, type) for each in (left, right))
            if not is_plain and not all(isinstance(each, bool | np.dtype) for each in (left, right)):
                raise Unsupported("`is` compares values whose identity is not known")
            return (left is right) == isinstance(kind, ast.Is)
        if not isinstance(kind, ast.In | ast.NotIn):
            return operate(self.b, type(kind), self.plain(left), self.plain(right))
        if isinstance(right, Outside) and type(right.value) is dict and type(left) is str:
            return self.b.entry.decide(f"{left!r} in {right.source}") == isinstance(kind, ast.In)
        if is_known((left, right := self.plain(right))):
            return (left in right) == isinstance(kind, ast.In)
        if not isinstance(right, tuple | list | dict):
            raise NotCompiled(f"`in` searches {describe(right)}")
        tests = [
            lambda each=each: python_functions.to_bool(self.b, operate(self.b, ast.Eq, left, each))
            for each in right
        ]
        found = self._lazily(False, tests) if tests else False
        if isinstance(kind, ast.In):
            return found
        return not found if isinstance(found, bool) else Scalar(op("not", found.expr), BOOL)

    def _unpacked(self, parts: Sequence[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for part in parts:
            if isinstance(part, ast.Starred):
                found += listed(self.b, self.plain(self.evaluate(part.value)))
            else:
                found.append(self.evaluate(part))
        return found

    def item(self, owner: Any, key: Any) -> Any:
        b = self.b
        if isinstance(owner, View):
            return indexing.get(b, owner, key)
        if (
            isinstance(owner, Outside)
            and type(owner.value) is dict
            and type(key := known(b, key)) in (str, int)
        ):
            return self.caller.entry_of(owner, key)
        if owner is np.mgrid or owner is np.ogrid:
            return self.call(library.grid, [key, owner is np.ogrid], {})
        if owner is np.r_ or owner is np.c_:
            return self.call(library.concatenated, [key, owner is np.c_], {})
        if owner is np.s_:
            return key
        owner = self.plain(owner)
        if isinstance(owner, Steps) and is_integer(key):
            return owner.item(indexing.checked(b, index_of(b, key), length(b, owner)))
        if (
            isinstance(key, Scalar)
            and not b.sizes.is_fixed(index_of(b, key))
            and isinstance(owner, tuple | list)
        ):
            types = {type_of(each) for each in owner}
            if len(types) == 1 and all(is_number(each) and not type_of(each).maybe for each in owner):
                return Scalar(indexing.get(b, as_array(b, owner), key).expr, types.pop())
        if not isinstance(owner, tuple | list | dict | str):
            raise NotCompiled(f"a subscript of {describe(owner)} is not compiled")
        try:
            return owner[
                slice(*known(b, (key.start, key.stop, key.step))) if isinstance(key, slice) else known(b, key)
            ]
        except LookupError as error:
            b.raises(type(error).__name__)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Outside) and type(owner.value) is not dict:
            value, is_property = self.caller.attribute(owner, name)
            return self.call(value, [owner], {}) if is_property else value
        if isinstance(owner, View) or is_number(owner):
            return python_functions.attribute(self.b, owner, name)
        if isinstance(owner, list) and name in ("append", "extend", "insert", "pop", "reverse"):
            return Bound(self.change_list, (owner, name))
        if isinstance(owner, dict | Outside) and name in ("get", "items", "keys", "values"):
            return Bound(self.read_table, (owner, name))
        if isinstance(owner, np.ufunc) and name in METHODS:
            return Bound(self.ufunc_method, (owner, name))
        if isinstance(owner, ModuleType | np.dtype | np.finfo | np.iinfo | slice):
            return getattr(owner, name)
        raise NotCompiled(f"`.{name}` of {describe(owner)} is not compiled")

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        outer, found = self.frame, list[Any]()
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
            raise NotCompiled("`:=` in a comprehension is not compiled")
        first = iterable(self.b, self.plain(self.evaluate(node.generators[0].iter)))
        own = bound(*(each.target for each in node.generators))
        self.frame = Frame(outer.function, own, outer.liveness, outer)

        def expand(level: int, items: Any) -> None:
            generator = node.generators[level]
            for value in listed(self.b, items):
                self.assign(generator.target, value)
                if not all(isinstance(holds := self.test(each), bool) and holds for each in generator.ifs):
                    if not isinstance(holds, bool):
                        raise Unsupported("the length of a list depends on the data")
                elif level + 1 < len(node.generators):
                    expand(level + 1, self.plain(self.evaluate(node.generators[level + 1].iter)))
                else:
                    found.append(self.evaluate(node.elt))

        try:
            count = known_length(self.b, first)
            if (
                isinstance(first, Steps)
                and (count is None or count > _WRITTEN_OUT)
                and len(node.generators) == 1
            ):
                return self._collected(node, first)
            expand(0, first)
            return found
        finally:
            self.frame = outer

    def _collected(self, node: ast.ListComp | ast.GeneratorExp, steps: Steps) -> Steps:
        """The items of a long comprehension are the rows of an array."""
        b, (generator,), size = self.b, node.generators, length(self.b, steps)
        cursor, known_names = b.variable("next", "int64"), {*b.symbols, *b.loop_names}
        made: list[Any] = []
        ranks = allocate(b, "int64", (size,))

        def keep(place: Expr, tests: Sequence[ast.expr]) -> None:
            if tests:
                if isinstance(holds := self.test(tests[0]), bool):
                    return keep(place, tests[1:]) if holds else None
                return branch(
                    b, self.frame, holds, [partial(keep, place, tests[1:]), lambda: None], frozenset()
                )
            value = self.evaluate(node.elt)
            row = as_array(b, widest(value) if is_number(value) else self.plain(value))
            if not all(mentioned(each) <= known_names | b.sizes.fixed.keys() for each in row.shape):
                raise Unsupported("the items of a list may differ in shape")
            if not made:
                made.extend((allocate(b, row.dtype, (size, *row.shape)), value))
            if made[0].dtype != row.dtype or made[0].ndim != row.ndim + 1:
                raise Unsupported("the items of a list differ in type")
            store(
                b, moved(made[0], (cursor if generator.ifs else place, *position(row.ndim)), row.shape), row
            )
            if is_number(value):
                made[1] = value if type_of(value).maybe else made[1]
                store(b, moved(ranks, (cursor if generator.ifs else place,), ()), Scalar(rank_of(value), INT))
            if isinstance(value, View):
                b.twins.pair(made[0].element.array, b.twins.family(value.element.array))
            if generator.ifs:
                b.assign(cursor, op("+", cursor, ONE))
            return None

        def iteration(place: Expr) -> None:
            self.assign(generator.target, steps.item(place))
            keep(place, generator.ifs)

        b.assign(cursor, ZERO)
        self.loops.over(
            self.frame, Steps(size, lambda at: at), iteration, Carried(self.frame.locals, frozenset()), None
        )
        if not made:
            raise Unsupported("a comprehension gives nothing")
        array, example = made
        count = b.let(cursor, "n", (ZERO, size)) if generator.ifs else size
        array = moved(array, position(array.ndim), (count, *array.shape[1:]))
        each = rows(b, array).item
        if not is_number(example):
            return Steps(count, each, array=array)
        own, rank = type_of(example), rows(b, ranks).item
        return Steps(
            count,
            lambda at: Scalar(each(at).expr, own, rank=rank(at).expr),
            array=array if has_one_dtype(own) else None,
        )
