"""The loops of a tree with the statements directly in each, and what those read, write and compute."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hotloop.costmodel.memory import Access, Memory
from hotloop.costmodel.position import Position
from hotloop.tree.expr import Const, Expr, Load, Op, is_cast
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Node, While
from hotloop.tree.walk import expressions

_MEMBERS = {
    "add": "+ -",
    "multiply": "*",
    "divide": "/",
    "root": "sqrt",
    "remainder": "// % mod ceil_div",
    "extreme": "min max fmin fmax",
    "compare": "< <= > >= == !=",
    "select": "if where",
    "bitwise": "<< >> & | ^ ~ and or not neg abs",
    "exponential": "exp log exp2 log2",
    "trigonometric": "sin cos",
}
OPERATIONS = (*_MEMBERS, "convert", "power", "function", "index_division")
_CLASSES = {name: kind for kind, members in _MEMBERS.items() for name in members.split()}
_WIDE = ("int64", "float64", "complex128")
"""A cast to one of these is mostly folded into a load or an address."""


@dataclass
class Statement:
    """An assignment, a call, or the condition of a branch or while loop."""

    node: Node
    at: Position
    dtype: str
    accesses: list[Access] = field(default_factory=list)
    operations: list[tuple[str, Op]] = field(default_factory=list)
    """Each with its class."""
    guarded: bool = False
    """It is in a branch inside its loop."""

    @property
    def atomic(self) -> bool:
        threaded = any(level.parallel for level in self.at.levels)
        return isinstance(self.node, Assign) and self.node.atomic and threaded


@dataclass(eq=False)
class Region:
    """A loop or the program. Branches are no regions: their statements run less often."""

    node: Loop | While | None
    inside: Position
    parent: "Region | None" = None
    statements: list[Statement] = field(default_factory=list)
    regions: list["Region"] = field(default_factory=list)

    def walk(self) -> Iterator["Region"]:
        yield self
        for inner in self.regions:
            yield from inner.walk()


def collect(body: Body, memory: Memory, threads: int, start: Position) -> Region:
    def visit(body: Body, at: Position, region: Region, guarded: bool) -> None:
        for node in body:
            if isinstance(node, Loop | While):
                inner = Region(
                    node, at.enter(node, threads) if isinstance(node, Loop) else at.repeat(), region
                )
                region.regions.append(inner)
                if isinstance(node, While):
                    inner.statements.append(describe(node, inner.inside, memory))
                visit(node.body, inner.inside, inner, False)
                continue
            region.statements.append(replace(describe(node, at, memory), guarded=guarded))
            if isinstance(node, If):
                chance = at.chance(node.condition) or 0.5
                for branch, share in ((node.body, chance), (node.orelse, 1 - chance)):
                    visit(branch, replace(at, runs=at.runs * share), region, True)
            elif isinstance(node, Let):
                at = at.after(node)

    root = Region(None, start)
    visit(body, root.inside, root, False)
    return root


def classify(part: Op, in_index: bool = False) -> str | None:
    """None for what costs nothing."""
    name, kind = part.op, _CLASSES.get(part.op)
    if in_index:  # Compilers reduce sums and products in addresses to increments.
        return "index_division" if kind in ("divide", "remainder") else kind if kind == "extreme" else None
    if name in ("**", "pow"):
        return "multiply" if name == "**" and isinstance(part.args[1], Const) else "power"
    if kind == "divide" and _is_constant(part.args[1]):
        return "multiply"
    if is_cast(part):
        return None if _is_constant(part) or name in _WIDE else "convert"
    return kind or "function"


def _is_constant(expr: Expr) -> bool:
    return isinstance(expr, Const) or (isinstance(expr, Op) and all(map(_is_constant, expr.args)))


def describe(node: Node, at: Position, memory: Memory) -> Statement:
    assert not isinstance(node, Loop)
    statement = Statement(node, at, "int64")

    def read(expr: Expr, in_index: bool) -> None:
        if isinstance(expr, Op):
            if kind := classify(expr, in_index):
                statement.operations.append((kind, expr))
            for argument in expr.args:
                read(argument, in_index)
        elif isinstance(expr, Load):
            touch(expr, False)

    def touch(load: Load, written: bool, shape: tuple[Expr, ...] = ()) -> None:
        for index in load.index:
            read(index, True)
        statement.accesses.append(memory.touch(load, written, at, shape))
        if load.array in memory.tree.arrays:
            statement.dtype = memory.tree.arrays[load.array].dtype

    if isinstance(node, Assign):
        read(node.value, False)
        touch(node.target, True)
    elif isinstance(node, Call):
        for operand in sorted(node.operands, key=lambda operand: operand.written):
            touch(operand.element, operand.written, operand.shape)
    else:
        read(expressions(node)[0], isinstance(node, Let))
    return statement
