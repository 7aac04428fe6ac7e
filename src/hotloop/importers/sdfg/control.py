"""Control-flow regions as loops and branches."""

import ast
from dataclasses import dataclass, field
from typing import Any

from dace import SDFGState
from dace.sdfg import state as blocks

from hotloop.codegen.sdfg.dialect import Dialect
from hotloop.importers.sdfg.dataflow import StateLifter
from hotloop.importers.sdfg.scope import EscapingVariableError, Scope
from hotloop.tree.affine import add, constant, simplify, sub
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import ONE, ZERO, Expr, Name, Op, UnsupportedError, mentioned, op
from hotloop.tree.nodes import Body, If, Let, Loop, Node, While
from hotloop.tree.walk import written

_PAST_THE_END = {"<": 0, "<=": 1, ">": 0, ">=": -1}


@dataclass
class _Jumps:
    """`break`, `continue` and `return` become flags, each of which skips what follows it."""

    scope: Scope
    flags: dict[type, str] = field(default_factory=dict)
    outer: "_Jumps | None" = None

    def flag(self, kind: type) -> str:
        if kind is blocks.ReturnBlock and self.outer is not None:
            self.flags[kind] = self.outer.flag(kind)
        elif kind not in self.flags:
            tables = self.scope.tables
            name = self.flags[kind] = tables.fresh(kind.__name__.removesuffix("Block").lower() + "_taken")
            tables.symbols[name] = "int32"
            tables.maps[name].add(self.scope.home)
        return self.flags[kind]

    def cleared(self, kind: type) -> Body:
        return (Let(self.flags[kind], ZERO),) if kind in self.flags else ()


def _unless(flags: list[str], *conditions: Expr) -> Expr:
    tests = [*(op("==", Name(flag), ZERO) for flag in flags), *conditions]
    return tests[0] if len(tests) == 1 else op("and", *tests)


def lift_sdfg(scope: Scope) -> Body:
    sdfg = scope.sdfg
    regions = list(sdfg.all_control_flow_regions())
    scope.loop_variables.update(r.loop_variable for r in regions if isinstance(r, blocks.LoopRegion))
    assigned = {name for edge in sdfg.all_interstate_edges() for name in edge.data.assignments}
    assigned |= scope.loop_variables & scope.tables.escaping
    # A symbol that arrives with a value and is assigned later needs a variable of its own.
    start = tuple(
        Let(scope.variable(name), scope.values.pop(name)) for name in sorted(assigned & set(scope.values))
    )
    jumps = _Jumps(scope)
    body = _region(scope, sdfg, jumps)
    return start + jumps.cleared(blocks.ReturnBlock) + body


def _region(scope: Scope, region: Any, jumps: _Jumps) -> Body:
    if len(region.source_nodes()) > 1:
        raise UnsupportedError("a region with several first blocks")
    steps: list[Body] = []
    block = region.start_block if region.number_of_nodes() else None
    seen = set()
    while block is not None:
        edges = region.out_edges(block)
        if block in seen or len(edges) > 1 or not all(edge.data.is_unconditional() for edge in edges):
            raise UnsupportedError("unstructured control flow")
        seen.add(block)
        steps.append(_block(scope, block, jumps))
        for edge in edges:
            steps.append(tuple(_let(scope, name, value) for name, value in edge.data.assignments.items()))
        block = edges[0].dst if edges else None
    if len(seen) != region.number_of_nodes():
        raise UnsupportedError("a region with unreachable blocks")
    body: Body = ()
    for step in reversed(steps):
        raised = sorted(written(step) & set(jumps.flags.values())) if jumps.flags else []
        body = (*step, If(_unless(raised), body)) if raised and body else step + body
    return body


def _let(scope: Scope, name: str, value: str) -> Node:
    if name in scope.values or name in scope.sdfg.arrays or not name.isidentifier():
        raise UnsupportedError(f"an assignment to {name} on an edge")
    source = scope.code(value)
    return Let(scope.variable(name, value), source)


def _block(scope: Scope, block: Any, jumps: _Jumps) -> Body:
    if isinstance(block, SDFGState):
        return StateLifter(block, lift_sdfg).lift(scope)
    if isinstance(block, blocks.LoopRegion):
        return _counted_loop(scope, block, jumps) or _while_loop(scope, block, jumps)
    if isinstance(block, blocks.ConditionalBlock):
        branches = [(test, _region(scope, region, jumps)) for test, region in block.branches]
        body: Body = ()
        for test, branch in reversed(branches):
            body = branch if test is None else (If(scope.code(test.as_string), branch, body),)
        return body
    if isinstance(block, blocks.BreakBlock | blocks.ContinueBlock | blocks.ReturnBlock):
        return (Let(jumps.flag(type(block)), ONE),)
    if isinstance(block, blocks.ControlFlowRegion):
        return _region(scope, block, jumps)
    raise UnsupportedError(f"block {type(block).__name__}")


def _assignments(code: Any) -> list[tuple[str, str]]:
    found = []
    for statement in ast.parse(code.as_string).body if code is not None else []:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                found.append((name, ast.unparse(value)))
            case ast.AugAssign(target=ast.Name(id=name), op=operator, value=value):
                found.append((name, ast.unparse(ast.BinOp(ast.Name(name), operator, value))))
            case _:
                raise UnsupportedError(f"loop statement {ast.unparse(statement)}")
    return found


def _counted_loop(scope: Scope, region: blocks.LoopRegion, jumps: _Jumps) -> Body | None:
    """The loop as a `Loop`, if it has a constant step and runs to a bound that does not move."""
    name = region.loop_variable
    init, update = _assignments(region.init_statement), _assignments(region.update_statement)
    reassigned = any(name in edge.data.assignments for edge in region.all_interstate_edges())
    if (
        region.inverted
        or reassigned
        or name in scope.tables.escaping
        or [n for n, _ in init + update] != [name] * 2
    ):
        return None
    variable = Name(scope.tables.loop_variable(name))
    scope.note_type(variable.id, scope.sdfg.symbols.get(name) or region.new_symbols(scope.types()).get(name))
    inner = scope.binding(name, variable)
    step, test = (
        constant(sub(inner.code(update[0][1]), variable)),
        inner.code(region.loop_condition.as_string),
    )
    if not step or not isinstance(test, Op) or test.op not in _PAST_THE_END or test.args[0] != variable:
        return None
    start, stop = simplify(scope.code(init[0][1])), add(test.args[1], _PAST_THE_END[test.op])
    if (step > 0) != test.op.startswith("<") or not all(_is_integer(bound, scope) for bound in (start, stop)):
        return None
    own = _Jumps(scope, outer=jumps)
    body = _region(inner, region, own)
    arrays = scope.tables.arrays
    moving = {variable.id} | written(body)
    moving |= {arrays[name].base or name for name in moving if name in arrays}
    if set(own.flags) - {blocks.ContinueBlock} or (mentioned(start) | mentioned(stop)) & moving:
        return None
    return (Loop(variable.id, start, stop, own.cleared(blocks.ContinueBlock) + body, step),)


def _is_integer(bound: Expr, scope: Scope) -> bool:
    return kind(Dialect(scope.tables).size_type(bound)) in "iu"


def _while_loop(scope: Scope, region: blocks.LoopRegion, jumps: _Jumps) -> Body:
    if region.inverted and not region.update_before_condition:
        raise UnsupportedError("a loop that tests before its update")
    if region.loop_variable and region.loop_variable not in scope.tables.escaping:
        raise EscapingVariableError(region.loop_variable)
    init = tuple(_let(scope, name, value) for name, value in _assignments(region.init_statement))
    own = _Jumps(scope, outer=jumps)
    body = _region(scope, region, own)
    update: Body = tuple(_let(scope, name, value) for name, value in _assignments(region.update_statement))
    leaving = sorted(flag for kind, flag in own.flags.items() if kind is not blocks.ContinueBlock)
    if leaving and update:
        update = (If(_unless(leaving), update),)
    body = own.cleared(blocks.ContinueBlock) + body + update
    test = scope.code(region.loop_condition.as_string)
    if region.inverted:
        first = own.flag(blocks.LoopRegion)
        init, body, test = (*init, Let(first, ONE)), (Let(first, ZERO), *body), op("or", Name(first), test)
    return (*init, *own.cleared(blocks.BreakBlock), While(_unless(leaving, test), body))
