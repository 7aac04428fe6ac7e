"""Builds a layer's loops statement by statement."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

from hotloop.schedule.draft import Decision, Target
from hotloop.tree.affine import add, bound, constant, evaluate, mul, simplify, sub, terms
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, Name, loads, mentioned, op
from hotloop.tree.layers import COLUMN, RESULT, ROW, Fused, linear, product
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Let, Loop, Node, Operand
from hotloop.tree.routines import Vectors
from hotloop.tree.types import Declared, converted, number
from hotloop.tree.walk import Namer, accesses, declared, map_expressions, used, written

T = TypeVar("T")
Number = Expr | int
Registers = Sequence[Callable[[Expr], Load]]
_PREFETCH = Vectors(("__builtin_prefetch(__v0, 0, 2);",), (), 1)
_LINE = 16
"""Elements. No two threads' scratch memory shares a cache line."""


def whole(value: Number) -> Expr:
    return Const(value) if isinstance(value, int) else value


def least(a: Number, b: Number) -> Expr:
    return simplify(op("min", whole(a), whole(b)))


def quotient(a: Number, b: Number) -> Expr:
    return simplify(op("/", whole(a), whole(b)))


def pieces(length: Number, size: int) -> Expr:
    return quotient(add(length, size - 1), size)


def flattened(index: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    return linear(index, [product(shape[axis + 1 :]) for axis in range(len(shape))], ZERO)


class Writer:
    def __init__(self, fused: Fused, target: Target, choices: Mapping[str, object]) -> None:
        tree = fused.tree
        self.fused, self.target, self.choices, self.dtype = fused, target, choices, fused.dtype
        self.tables = Declared(arrays := dict(tree.arrays), symbols := dict(tree.symbols))
        self.arrays, self.symbols, self.fresh = arrays, symbols, Namer(declared(tree))
        self.decisions: dict[str, Decision] = {}
        self.lanes = target.vector_bytes // itemsize(self.dtype)
        self.body: list[Node] = []
        self._private: list[str] = []
        self._chunk: tuple[Expr, int] = ZERO, 1

    def pick(self, what: str, options: Sequence[T], weight: float = 1.0) -> T:
        """As `Draft.pick`."""
        key = f"layer {what}"
        self.decisions[key] = Decision.among(options, self.choices.get(key), weight)
        return cast(T, self.decisions[key].chosen)

    def size(self, expr: Expr) -> int:
        """At the sizes that it is planned for."""
        return evaluate(expr, self.target.sizes) or 1

    def number(self, value: float) -> Expr:
        return number(value, self.dtype)

    def read(self, load: Load) -> Expr:
        return converted(load, self.dtype, self.tables)

    @contextmanager
    def _inside(self, close: Callable[[Body], Node]) -> Iterator[None]:
        outer, self.body = self.body, []
        yield
        outer.append(close(tuple(self.body)))
        self.body = outer

    @contextmanager
    def loop(self, stem: str, start: Number, stop: Number, step: int = 1, **flags: Any) -> Iterator[Expr]:
        if not flags and 0 < (constant(sub(stop, start)) or 0) <= step:
            yield whole(start)
            return
        var = self.fresh(stem)
        with self._inside(lambda body: Loop(var, whole(start), whole(stop), body, step, **flags)):
            yield Name(var)

    def vector(self, width: int) -> AbstractContextManager[Expr]:
        return self.loop("lane", 0, width, simd=True)

    @contextmanager
    def chunks(self, count: int) -> Iterator[Expr]:
        """The outermost loop, with an iteration for each thread."""
        with self.loop("chunk", 0, count, parallel=count > 1) as chunk:
            self._chunk = chunk, count
            yield chunk
        loop = self.body.pop()
        assert isinstance(loop, Loop)
        self.body.append(replace(loop, private=tuple(sorted(used(loop.body).intersection(self._private)))))

    def share(self, stem: str, count: Expr, part: Expr, parts: int) -> tuple[Expr, Expr]:
        """The range of one of several equal parts."""
        if parts == 1:
            return ZERO, count
        first, stop = (self.let(stem, quotient(mul(add(part, n), count), parts)) for n in (0, 1))
        return first, stop

    def when(self, condition: Expr) -> AbstractContextManager[None]:
        return self._inside(lambda body: If(condition, body))

    def otherwise(self) -> AbstractContextManager[None]:
        branch = self.body.pop()
        assert isinstance(branch, If)
        return self._inside(lambda body: replace(branch, orelse=body))

    def assign(self, target: Load, value: Expr) -> None:
        self.body.append(Assign(target, value))

    def let(self, stem: str, value: Expr) -> Expr:
        if isinstance(value, Const | Name):
            return value
        self.symbols[name := self.fresh(stem)] = "int64"
        self._private.append(name)
        self.body.append(Let(name, value))
        return Name(name)

    def _local(self, stem: str, *shape: Expr) -> str:
        self.arrays[name := self.fresh(stem)] = Array(self.dtype, shape)
        self._private.append(name)
        return name

    def scalar(self, stem: str, value: Expr) -> Load:
        self.assign(target := Load(self._local(stem)), value)
        return target

    def registers(self, stem: str, width: int, value: float) -> Callable[[Expr], Load]:
        name = self._local(stem, Const(width))
        with self.vector(width) as lane:
            self.assign(Load(name, (lane,)), self.number(value))
        return lambda lane: Load(name, (lane,))

    def scratch(self, stem: str, *shape: Number) -> Callable[..., Load]:
        """An array of which each thread has its own."""
        (chunk, count), sizes = self._chunk, list(map(whole, shape))
        own = mul(pieces(product(sizes), _LINE), _LINE)
        self.arrays[name := self.fresh(stem)] = Array(self.dtype, (mul(own, count),))
        return lambda *index: Load(name, (add(mul(chunk, own), flattened(list(map(whole, index)), sizes)),))

    def update(
        self, block: Registers, left: Sequence[Expr], right: Callable[[Expr], Expr], width: int
    ) -> None:
        """One step of a product, for a block of results."""
        for row, factor in zip(block, left, strict=True):
            with self.vector(width) as lane:
                self.assign(row(lane), op("muladd", factor, right(lane), row(lane)))

    def pack(
        self, to: Callable[[Expr], Load], source: Callable[[Expr], Load], first: Expr, stop: Expr, width: int
    ) -> None:
        """Fills a row of a panel with the columns from `first` on. Beyond `stop`, it repeats the last."""

        def whole_row() -> None:
            with self.vector(width) as lane:
                self.assign(to(lane), self.read(source(add(first, lane))))

        if (constant(stop) or 1) % width == 0 and all(n % width == 0 for n in terms(first).values()):
            return whole_row()
        with self.when(op("<=", add(first, width), stop)):
            whole_row()
        with self.otherwise(), self.loop("lane", 0, width) as lane:
            self.assign(to(lane), self.read(source(least(add(first, lane), sub(stop, 1)))))

    def prefetch(self, row: Expr, first: Expr, count: int) -> None:
        """What the epilogue will touch there, and in no other row. It need not exist."""
        touched = (load for node in self.fused.epilogue for load, _ in accesses(node))
        for load in dict.fromkeys(each for each in touched if {ROW.id, COLUMN.id} <= mentioned(each)):
            for column in range(0, count, _LINE) if len(loads(load)) == 1 else ():
                element = bound(load, {ROW.id: row, COLUMN.id: add(first, column)})
                assert isinstance(element, Load)
                self.body.append(Call("Vectors", (Operand("__v0", element, (ONE,)),), _PREFETCH))

    def finish(self, row: Expr, first: Expr, count: Expr, result: Callable[[Expr], Expr]) -> None:
        """Runs the epilogue on `count` columns of a row. `result` counts them from `first`."""
        epilogue, row = self.fused.epilogue, self.let("row", row)
        own = tuple(sorted(name for name in written(epilogue) if not self.arrays[name].shape))
        with self.loop("column", 0, count, private=own) as n:
            values = {ROW: row, COLUMN: add(first, n), RESULT: result(n)}
            self.body += map_expressions(epilogue, lambda part: values.get(part, part))
