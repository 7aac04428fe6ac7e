"""Checks that every name in a tree is declared, and that every operation has operands of its types."""

from hotloop.tree.dtypes import DTYPES, component, kind
from hotloop.tree.expr import Const, Expr, Load, Name, bare, loads
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Let, Loop, Tree
from hotloop.tree.operators import MIXED, OPERATORS
from hotloop.tree.routines import TERM, TOTAL, Reduction
from hotloop.tree.types import Declared, dtype_of, read_as
from hotloop.tree.walk import loops, walk, written


class MalformedError(Exception):
    """A fault of the importer or the action that made the tree."""


def verify(tree: Tree) -> None:
    variables = [loop.var for loop in loops(tree.body)]
    labels = [node.label for node, _ in walk(tree.body) if isinstance(node, Call) and node.label]
    names = [*tree.arrays, *tree.symbols, *variables, *labels]
    if len(set(names)) != len(names):
        raise MalformedError(f"declared twice: {sorted({name for name in names if names.count(name) > 1})}")
    everything = _Verifier(Declared(tree.arrays, tree.symbols), frozenset(variables))
    for name, array in tree.arrays.items():
        _require(array.dtype in DTYPES, f"{name} has the unknown type {array.dtype}")
        _require((array.role == "alias") == (array.base in tree.arrays), f"{name} has a wrong base")
        _require(len(array.strides or array.shape) == len(array.shape), f"{name} has wrong strides")
    for name in {load for node, _ in walk(tree.body) for load in written((node,))} & set(tree.arrays):
        _require(tree.arrays[name].role != "constant", f"the constant {name} is written")
        for size in (*tree.arrays[name].shape, *(tree.arrays[name].strides or ())):
            everything.expect(size, "int64")
    _Verifier(everything.tables, frozenset()).body(tree.body)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise MalformedError(fault)


class _Verifier:
    def __init__(self, tables: Declared, variables: frozenset[str]) -> None:
        self.tables, self.variables = tables, variables

    def within(self, *variables: str) -> "_Verifier":
        return _Verifier(self.tables, self.variables.union(variables))

    def body(self, body: Body) -> None:
        for node in body:
            match node:
                case Assign():
                    self.expect(node.value, self.check(node.target))
                    is_update = not node.atomic or node.target in loads(node.value)
                    _require(is_update, f"the atomic store to {bare(node.target)} is no update")
                case Let():
                    _require(node.name in self.tables.symbols, f"{node.name} is no symbol")
                    self.expect(node.value, read_as(self.tables.symbols[node.name]))
                case Loop():
                    self.expect(node.start, "int64")
                    self.expect(node.stop, "int64")
                    _require(node.step, f"{node.var} has no step")
                    unknown = set(node.private) - {*self.tables.arrays, *self.tables.symbols}
                    _require(not unknown, f"{node.var} keeps unknown names private: {sorted(unknown)}")
                    self.within(node.var).body(node.body)
                case Call():
                    self.call(node)
                case _:
                    self.expect(node.condition, "bool")
                    self.body(node.body + (node.orelse if isinstance(node, If) else ()))

    def call(self, call: Call) -> None:
        for _, value in call.symbols:
            self.check(value)
        for operand in call.operands:
            dtype = self.within(*(f"_d{axis}" for axis in range(len(operand.shape)))).check(operand.element)
            for size in operand.shape:
                self.expect(size, "int64")
            if operand.written and isinstance(call.routine, Reduction):
                scalars = dict.fromkeys((TOTAL.array, TERM.array), Array(dtype, ()))
                for part in filter(None, (call.routine.combine, call.routine.identity)):
                    _Verifier(Declared(scalars, {}), frozenset()).expect(part, dtype)

    def expect(self, expr: Expr, dtype: str) -> None:
        if (found := self.check(expr)) != dtype:
            raise MalformedError(f"`{bare(expr)}` is {found}, not {dtype}")

    def check(self, expr: Expr) -> str:
        """The expression's dtype."""
        match expr:
            case Const(value):
                _require(type(value) in (bool, int, float, complex), f"{value!r} is no Python number")
                _require(not isinstance(value, int) or -(2**63) <= value < 2**63, f"{value} is no int64")
            case Name(name):
                _require(
                    name in self.tables.symbols or name in self.variables, f"{name} is not declared here"
                )
            case Load(array, index):
                _require(array in self.tables.arrays, f"{array} is not declared")
                _require(len(index) == len(self.tables.arrays[array].shape), f"{array} has another rank")
                for part in index:
                    self.expect(part, "int64")
            case _:
                roles = OPERATORS[expr.op].roles(len(expr.args)) if expr.op in OPERATORS else None
                _require(roles, f"there is no operator {expr.op} of {len(expr.args)} operands")
                found = list(zip(str(roles), map(self.check, expr.args), strict=True))
                main = {dtype for role, dtype in found if role == "T"}
                fits = (
                    all(role == "T" or dtype == ("bool" if role == "b" else "int64") for role, dtype in found)
                    and len({component(dtype) for dtype in main} if expr.op in MIXED else main) == 1
                    and all(kind(dtype) in OPERATORS[expr.op].kinds for dtype in main)
                )
                if not fits:
                    raise MalformedError(f"`{bare(expr)}` has operands of {[dtype for _, dtype in found]}")
        return dtype_of(expr, self.tables)
