"""The statements of a loop tree with their accesses and operations, and what holds their loop back."""

from collections import Counter
from dataclasses import dataclass, field

from hotloop.model.memory import Access, Memory
from hotloop.model.position import IRREGULAR, Position
from hotloop.tree.expr import Expr, Load, Op
from hotloop.tree.nodes import Assign, Call, Loop, Node
from hotloop.tree.walk import expressions

OPERATIONS = ("add", "multiply", "divide", "select", "bitwise", "convert", "function", "index_division")
_CLASSES = {
    name: kind
    for kind, members in {
        "add": "+ - neg abs fabs",
        "multiply": "*",
        "divide": "/ // % PyMod int_ceil sqrt",
        "select": "if min max fmin fmax < <= > >= == != and or not",
        "bitwise": "<< >> & | ^ ~",
    }.items()
    for name in members.split()
}


@dataclass
class Statement:
    """An assignment, a call, or the condition of a branch or while loop."""

    node: Node
    at: Position
    dtype: str
    accesses: list[Access] = field(default_factory=list)
    operations: Counter[str] = field(default_factory=Counter)
    reduction: bool = False
    """It reads an element that the previous iteration of the innermost loop updated."""
    recurrence: bool = False
    """It reads a neighbouring element that an earlier iteration of the innermost loop wrote."""
    vectorisable: bool = False

    @property
    def atomic(self) -> bool:
        return isinstance(self.node, Assign) and self.node.atomic


def _classify(part: Op, in_index: bool) -> str | None:
    kind = _CLASSES.get(part.op.rpartition(".")[2])
    if in_index:  # Compilers reduce sums and products in addresses to increments.
        return "index_division" if kind == "divide" else None
    if part.op == "**" and isinstance(getattr(part.args[1], "value", None), int):
        return "multiply"
    return kind or ("convert" if part.op.startswith("dace.") and part.op.count(".") == 1 else "function")


def describe(node: Node, at: Position, memory: Memory) -> Statement:
    assert not isinstance(node, Loop)
    statement = Statement(node, at, "int64")

    def read(expr: Expr, in_index: bool) -> None:
        if isinstance(expr, Op):
            if kind := _classify(expr, in_index):
                statement.operations[kind] += 1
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
        read(expressions(node)[0], False)
    return statement


def mark_chains(body: list[Statement], innermost: bool) -> None:
    """Sets the flags of the statements directly in one loop. A guess for the model, never for legality."""
    stores: dict[str, list[Access]] = {}
    for statement in body:
        for access in statement.accesses:
            if access.written:
                stores.setdefault(access.array, []).append(access)
    fresh: set[tuple[str, float]] = set()
    for statement in body:
        for access in statement.accesses:
            stride = access.strides[-1]
            if access.written:
                fresh.add((access.array, access.address))
            elif (access.array, access.address) not in fresh:
                for store in stores.get(access.array, ()):
                    gap = store.address - access.address
                    if stride == 0:
                        statement.reduction |= gap == 0 and store.strides[-1] == 0
                    elif stride < IRREGULAR and store.strides[-1] == stride:
                        statement.recurrence |= 0 < gap / stride <= 4
    vectorisable = innermost and not any(map(_stays_scalar, body))
    for statement in body:
        statement.vectorisable = vectorisable


def _stays_scalar(statement: Statement) -> bool:
    integer = "int" in statement.dtype
    return (
        isinstance(statement.node, Call)
        or statement.atomic
        or statement.recurrence
        or (statement.reduction and not integer)  # g++ does not reorder float sums
        or bool(statement.operations["function"] or statement.operations["index_division"])
        or any(abs(access.inner_stride) > 1 for access in statement.accesses)
    )
