"""Replaces the branches in an innermost loop by computing both sides and selecting, which SIMD can do.

Legal when whatever a branch reads and writes is in bounds without its condition, and nothing in it can trap.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hotloop.schedule.action import Action, IllegalError, require
from hotloop.schedule.cursor import Cursor, find_loop
from hotloop.schedule.nests import is_innermost
from hotloop.tree.bounds import in_bounds
from hotloop.tree.dependences import starts_fresh
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import (
    Expr,
    Load,
    Op,
    certain_loads,
    mentioned,
    op,
    subexpressions,
    uncast,
)
from hotloop.tree.nodes import Array, Assign, Body, If, Let, Loop, Node, Tree
from hotloop.tree.operators import OPERATORS
from hotloop.tree.reductions import neutral_sum, update_operator
from hotloop.tree.speculation import is_harmless
from hotloop.tree.types import converted, dtype_of, is_integer, number
from hotloop.tree.walk import expressions, usage, written

_NEUTRAL = {"+": 0, "-": 0, "*": 1, "min": math.inf, "max": -math.inf}


@dataclass(frozen=True)
class Select(Action):
    name = "select"
    summary = "took the branches out of {n} loop{s}"
    loop: str

    def apply(self, tree: Tree) -> Tree:
        cursor = find_loop(tree, self.loop)
        loop = cursor.loop
        require(
            is_innermost(loop) and any(isinstance(n, If) for n in loop.body), f"{self.loop} has no branch"
        )
        require(not (cursor.in_parallel or loop.parallel), "a branch may be what keeps other threads away")
        changing = written(loop.body)
        statements = [node for node in loop.body if isinstance(node, Assign)]
        always = {load for node in statements for part in expressions(node) for load in certain_loads(part)}
        flat = _Flattener(
            cursor, {load for load in always if not any(mentioned(i) & changing for i in load.index)}
        )
        return cursor.replaced((replace(loop, body=flat.body(loop.body, None, (*cursor.around, loop))),))

    @classmethod
    def proposals(cls, node: Node, around: Body, after: Body) -> Iterator[Self]:
        if isinstance(node, Loop) and is_innermost(node) and any(isinstance(n, If) for n in node.body):
            yield cls(node.var)


@dataclass
class _Flattener:
    cursor: Cursor
    always: set[Load]
    """What every iteration touches anyway."""

    def body(self, body: Body, guard: Expr | None, around: Body) -> Body:
        result: list[Node] = []
        for node in body:
            if guard is not None or isinstance(node, If):
                self.check(node, around)
            if guard is None and isinstance(node, If) and (choice := self.either(node, around)):
                result.append(choice)
            elif isinstance(node, If):
                taken = Load(self.cursor.declare("taken", Array("bool", ())))
                result.append(Assign(taken, node.condition))
                for branch, test in ((node.body, taken), (node.orelse, op("not", taken))):
                    result += self.body(
                        branch, test if guard is None else op("and", guard, test), (*around, node)
                    )
            elif guard is None:
                result.append(node)
            else:
                assert isinstance(node, Assign)
                result.append(self.guarded(node, guard, around, body))
        return tuple(result)

    def either(self, node: If, around: Body) -> Let | None:
        """For a branch that sets one symbol either way."""
        match node:
            case If(test, (Let(name, first) as then,), (Let(other, second),)) if name == other:
                if all(is_harmless(self.cursor.tree, around, each, self.always) for each in (first, second)):
                    return replace(then, value=op("where", test, first, second))
        return None

    def check(self, node: Node, around: Body) -> None:
        tree = self.cursor.tree
        if not isinstance(node, Assign | If):
            raise IllegalError("a branch holds more than plain statements")
        for part in (part for expr in expressions(node) for part in subexpressions(expr)):
            if isinstance(part, Op) and OPERATORS[part.op].traps:
                require(not is_integer(part, tree), f"`{part.op}` may trap on integers")
            if isinstance(part, Load):
                known = part in self.always or in_bounds(tree, around, part)
                require(known, f"a guard may keep {part.array} in bounds")

    def guarded(self, node: Assign, guard: Expr, around: Body, branch: Body) -> Assign:
        tree, target, value = self.cursor.tree, node.target, node.value
        array = tree.arrays[target.array]
        is_local = (
            array.role == "temporary" and not array.shape and starts_fresh(tree, around, branch, target.array)
        )
        if is_local and usage(branch)[0][target.array] == usage(tree.body)[0][target.array]:
            return node
        step = uncast(value)
        if update_operator(tree, node) and isinstance(step, Op) and uncast(step.args[0]) == target:
            dtype = dtype_of(step.args[-1], tree)
            known = kind(dtype) == "f" or (kind(dtype) in "iu" and step.op in "+-*")
            if step.op in _NEUTRAL and len(step.args) == 2 and known:
                neutral = neutral_sum(dtype) if step.op == "+" else number(_NEUTRAL[step.op], dtype)
                step = op(step.op, step.args[0], op("if", guard, step.args[1], neutral))
                return replace(node, value=converted(step, array.dtype, tree))
        return replace(node, value=op("if", guard, value, target))
