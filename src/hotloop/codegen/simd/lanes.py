"""One short loop as C on vectors, which reaches its data only through the operands of a call."""

from collections.abc import Callable, Collection
from functools import reduce

from hotloop.codegen.constants import TYPES
from hotloop.codegen.simd.macros import Macros
from hotloop.codegen.simd.values import Arithmetic, Vector, joined
from hotloop.tree.affine import bound, coefficient, constant
from hotloop.tree.blocks import offset, position, span
from hotloop.tree.dtypes import component, kind
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, Name, Op, UnsupportedError, is_cast, mentioned
from hotloop.tree.nodes import Assign, Loop, Operand, Tree
from hotloop.tree.sizes import strides
from hotloop.tree.types import dtype_of, value_of
from hotloop.tree.walk import first_store, written

_HIGHEST_POWER = 8


def gathered(statement: Assign) -> Expr | None:
    """For `flag = flag | test`, the test."""
    match statement.value:
        case Op("|", (Load() as flag, test)) if flag == statement.target and flag.array not in mentioned(
            test
        ):
            return None if flag.index else test
    return None


class Lanes:
    """`local` scalars pass no value into or out of an iteration. `staged` puts a value into a scalar."""

    def __init__(
        self,
        tree: Tree,
        loop: Loop,
        local: Collection[str],
        arithmetic: Arithmetic,
        staged: Callable[[Expr], Load],
    ) -> None:
        self.tree, self.loop, self.local, self.math, self.staged = tree, loop, local, arithmetic, staged
        self.macros: Macros = arithmetic.macros
        self.varying = written(loop.body) | {loop.var}
        self._connectors: dict[tuple[Load, tuple[Expr, ...], bool], str] = {}
        self._known: dict[Expr, Vector] = {}
        self._first = 0
        """The iteration in the first lane."""

    @property
    def operands(self) -> tuple[Operand, ...]:
        return tuple(Operand(name, *key) for key, name in self._connectors.items())

    def write(self) -> None:
        flags: dict[Load, list[Vector]] = {}
        for first in range(0, constant(self.loop.stop) or 0, self.macros.lanes):
            self._first = first
            self._forget(self.varying)
            for node in self.loop.body:
                assert isinstance(node, Assign)
                if node.target.index or node.target.array in self.local:
                    self._assign(node.target, self.math.named(self._value(node.value)))
                elif (test := gathered(node)) is not None and dtype_of(test, self.tree) == "bool":
                    flags.setdefault(node.target, []).append(self.math.named(self._value(test)))
                else:
                    raise UnsupportedError("a value passes from one iteration to the next")
        for flag, tests in flags.items():
            found = f"{self.macros.any(self.math.mask)}({self.math.named(self.math.apply('|', tests)).text})"
            self.math.lines.append(f"{self._operand(flag, (), True)} = {self._operand(flag, ())} | {found};")

    def _forget(self, names: set[str]) -> None:
        self._known = {expr: value for expr, value in self._known.items() if not mentioned(expr) & names}

    def _assign(self, target: Load, value: Vector) -> None:
        if target.index:
            is_streamed = self.loop.stores == "streaming" and target == first_store(self.loop)
            self._store(self._block(target, True), value, is_streamed)
        self._forget({target.array})
        self._known[target] = value

    def _operand(self, element: Load, shape: tuple[Expr, ...], is_written: bool = False) -> str:
        return self._connectors.setdefault((element, shape, is_written), f"__v{len(self._connectors)}")

    def _scalar(self, expr: Expr) -> str:
        """For what all lanes share."""
        if (known := constant(expr) if dtype_of(expr, self.tree) == "int64" else None) is not None:
            return f"({known})"
        return self._operand(expr if isinstance(expr, Load) else self.staged(expr), ())

    def _is_contiguous(self, load: Load) -> bool:
        var, array = self.loop.var, self.tree.arrays[load.array]
        if any(mentioned(index) & (self.varying - {var}) for index in load.index):
            return False
        *outer, last = (coefficient(index, var) for index in load.index)
        return set(outer) <= {0} and last == 1 == coefficient(offset(load.index, array), var)

    def _block(self, load: Load, is_written: bool) -> str:
        if not self._is_contiguous(load):
            raise UnsupportedError("a store that skips elements")
        element = bound(load, {self.loop.var: position(1)[0]})
        assert isinstance(element, Load)
        return self._operand(element, (self.loop.stop,), is_written)

    def _place(self, pointer: str, dtype: str, half: int = 0) -> str:
        """A bool is a byte, and complex numbers take two vectors."""
        if kind(dtype) != "c":
            return f"*({self.macros.type('uint8' if dtype == 'bool' else dtype)} *)&{pointer}[{self._first}]"
        return f"(({self.macros.type(component(dtype))} *)&{pointer}[{self._first}])[{half}]"

    def _shuffled(self, parts: list[Vector], order: list[int]) -> Vector:
        picked = ", ".join([*(part.text for part in parts), *map(str, order)])
        return Vector(parts[0].dtype, f"{self.macros.shuffle(parts[0].dtype)}({picked})")

    def _store(self, pointer: str, value: Vector, is_streamed: bool) -> None:
        lanes = self.macros.lanes
        stored = [self.math.cast(value, "uint8") if value.dtype == "bool" else value]
        if value.imaginary:
            order = [n // 2 + n % 2 * lanes for n in range(2 * lanes)]
            stored = [self._shuffled(value.parts, half) for half in (order[:lanes], order[lanes:])]
        for half, each in enumerate(stored):
            place = self._place(pointer, value.dtype, half)
            stream = self.macros.stream(each.dtype) if is_streamed else ""
            self.math.lines.append(
                f"{stream}({place}, {each.text});" if stream else f"{place} = {each.text};"
            )

    def _load(self, load: Load, dtype: str) -> Vector:
        stored = "uint8" if dtype == "bool" else component(dtype)
        if not self._is_contiguous(load):
            return self.math.cast(self._gather(load, stored), dtype)
        pointer = self._block(load, False)
        if kind(dtype) != "c":
            return self.math.cast(Vector(stored, f"({self._place(pointer, dtype)})"), dtype)
        halves = [self.math.named(Vector(stored, self._place(pointer, dtype, half))) for half in (0, 1)]
        return joined(*(self._shuffled(halves, list(range(n, 2 * self.macros.lanes, 2))) for n in (0, 1)))

    def _gather(self, load: Load, stored: str) -> Vector:
        array, var = self.tree.arrays[load.array], self.loop.var
        if constant(span(array)) == 1:
            raise UnsupportedError("DaCe passes an array of one element by value")

        def along(index: Expr, stride: Expr) -> Callable[[int], str]:
            slope, scale = coefficient(index, var), "" if stride == ONE else f" * {self._scalar(stride)}"
            if slope is None or mentioned(index) & (self.varying - {var}):
                indices = self.math.named(self._value(index)).text
                return lambda lane: f"{indices}[{lane}]{scale}"
            base = self._scalar(bound(index, {var: ZERO}))
            return lambda lane: f"({base} + {slope * (self._first + lane)}){scale}"

        axes = [along(*axis) for axis in zip(load.index, strides(array), strict=True)]
        whole = self._operand(Load(load.array, position(len(array.shape))), array.shape)

        def part(pattern: str) -> Vector:
            def element(lane: int) -> str:
                return (
                    f"((const {TYPES[stored]} *)&{whole}[{' + '.join(axis(lane) for axis in axes)}]){pattern}"
                )

            return Vector(stored, self.macros.each(stored, element))

        return joined(part("[0]"), part("[1]")) if kind(array.dtype) == "c" else part("[0]")

    def _value(self, expr: Expr) -> Vector:
        if expr not in self._known:
            self._known[expr] = self.math.named(self._computed(expr))
        return self._known[expr]

    def _computed(self, expr: Expr) -> Vector:
        math, dtype = self.math, dtype_of(expr, self.tree)
        if (known := value_of(expr)) is not None:
            return math.number(known.item(), dtype)
        if not mentioned(expr) & self.varying:
            if kind(dtype) == "c":
                return joined(*(self._value(Op(part, (expr,))) for part in ("real", "imag")))
            return math.broadcast(dtype, self._scalar(expr))
        match expr:
            case Name():
                return Vector(dtype, self.macros.each(dtype, lambda lane: str(self._first + lane)))
            case Load(_, (_, *_)):
                return self._load(expr, dtype)
            case Op("**", (base, Const(int(count)))) if (
                0 < abs(count) <= _HIGHEST_POWER and kind(dtype) in "fc"
            ):
                power = reduce(lambda a, b: math.apply("*", (a, b)), [self._value(base)] * abs(count))
                return power if count > 0 else math.apply("/", (math.number(1, dtype), power))
            case Op("if", (Op("<" | ">" as sign, pair), *chosen)) if list(pair) == chosen and dtype != "bool":
                return math.apply("min" if sign == "<" else "max", list(map(self._value, pair)))
            case Op(">>", (shifted, amount)) if (by := value_of(amount)) is not None:
                return Vector(dtype, f"({self._value(shifted).text} >> {by})")
            case Op(name, args):
                values = [self._value(arg) for arg in args]
                return math.cast(values[0], name) if is_cast(expr) else math.apply(name, values)
        raise UnsupportedError("a value passes from one iteration to the next")
