"""The original with a test before each access that may be out of bounds, and a note of each branch."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hotloop.codegen.sdfg import emit
from hotloop.measure.binary import Binary
from hotloop.measure.session import Session
from hotloop.measure.source import Source, generate_source, own_source
from hotloop.programs.probes import SELECTIONS, truncated
from hotloop.programs.program import Inputs
from hotloop.schedule.action import IllegalError
from hotloop.schedule.actions.clean import Clean
from hotloop.schedule.actions.library import Library
from hotloop.search.baselines import BUILD_SECONDS
from hotloop.search.forks import build_all, run_tasks
from hotloop.support.results import Failure
from hotloop.tree.affine import add
from hotloop.tree.blocks import element_at, offset
from hotloop.tree.bounds import is_below
from hotloop.tree.expr import ZERO, Const, Expr, Load, Op, bare, cast, loads, mentioned, op, operands
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Loop, Node, Operand, Tree, While
from hotloop.tree.routines import Abort
from hotloop.tree.types import converted, number
from hotloop.tree.walk import expressions, map_bodies, walk, written

_TAKEN, _CASTS = "hotloop_taken", "hotloop_casts"
_INDEX, _SIZE = Load("hotloop_index"), Load("hotloop_size")


@dataclass(frozen=True)
class _Check:
    array: str | None
    """None for a float that must fit an integer."""
    axis: int | None
    """None for all of a reshaped array."""
    index: Expr
    size: Expr
    around: Body


@dataclass(frozen=True)
class OutOfBounds(Failure):
    is_fixed: bool
    """Whether the index follows from loop variables and sizes alone."""


class Watch:
    """Code that the tree keeps whole, such as C++ tasklets, is not watched."""

    def __init__(self, tree: Tree, session: Session, branches: bool) -> None:
        self._session, self._branches = session, branches
        for call in [n for n, _ in walk(tree.body) if isinstance(n, Call) and n.kind == "MergeLibraryNode"]:
            with suppress(IllegalError):
                tree = Library(call.label, "loops").apply(tree) if branches else tree
        # This also restores Python's `i > 0 and x[i - 1]`, of which DaCe computes both sides.
        with suppress(IllegalError):
            tree = Clean().apply(tree)
        self.tree = tree
        self._checks: list[_Check] = []
        self._tests: list[Expr] = []
        self._body = self._watched(tree.body, ())
        self._taken = np.zeros(2 * len(self._tests) + 1, np.int8)
        self._proved: dict[str, bool] = {}

    @property
    def unreached(self) -> str | None:
        """A branch or a selection of which the runs so far have not taken both sides."""
        whole = (n for n, _ in walk(self.tree.body) if isinstance(n, Call))
        if any(call.kind in ("SDFG", "NestedSDFG", "Tasklet", "MergeLibraryNode") for call in whole):
            return "code that hotloop cannot read"
        missed = (test for n, test in enumerate(self._tests) if not self._taken[2 * n : 2 * n + 2].all())
        return next((f"`{bare(test)}`" for test in missed), None)

    def fault(
        self, inputs: Inputs, symbols: Mapping[str, int], seconds: float, casts: bool = True
    ) -> Failure | None:
        """What leaves the program without a meaning on these inputs. It runs only if that is in doubt.

        With `casts`, a float that does not fit the integer that it is turned into counts too.
        """
        if self.is_needless(symbols):
            return None
        if isinstance(self._binary, Failure):
            return self._binary
        outputs = self._session.run(
            self._binary, inputs | {_TAKEN: self._taken, _CASTS: casts}, symbols, seconds
        )
        if not isinstance(outputs, Failure):
            self._taken = np.array(outputs.get(_TAKEN, self._taken))
            return None
        if not (found := re.search(r"check (\d+) fails at (\S+) (\S+)", outputs.reason)):
            return outputs
        check, index, size = self._checks[int(found[1])], found[2], found[3]
        if check.array is None:
            return Failure("unverifiable", "a float does not fit the integer that it is turned into")
        cause = f"a reshaped view of {check.array} reaches element {index} of its {size}"
        if check.axis is not None:
            place = [
                index if n == check.axis else ":" for n in range(len(self.tree.arrays[check.array].shape))
            ]
            cause = f"{check.array}[{', '.join(place)}] is out of bounds, as that axis has size {size}"
        steering = mentioned(check.index) | {
            name
            for n in check.around
            if isinstance(n, Loop)
            for name in mentioned(n.start) | mentioned(n.stop)
        }
        return OutOfBounds("wrong", cause, not steering & {*self.tree.arrays, *written(self.tree.body)})

    def is_needless(self, symbols: Mapping[str, int]) -> bool:
        """Whether the loops' bounds alone keep every access in bounds, and no branches are asked for."""
        if self._branches:
            return False
        if (key := repr(symbols)) not in self._proved:
            self._proved[key] = all(
                check.array and is_below(self.tree, check.around, check.index, check.size, symbols)
                for check in self._checks
            )
        return self._proved[key]

    @cached_property
    def _binary(self) -> Binary | Failure:
        added = {
            _TAKEN: Array("int8", (Const(len(self._taken)),), "argument"),
            _INDEX.array: Array("float64", ()),
            _SIZE.array: Array("float64", ()),
            _CASTS: Array("bool", (), "argument"),
        }
        tree = replace(self.tree, body=self._body, arrays={**self.tree.arrays, **added})

        def source() -> Iterator[Source]:
            yield generate_source(emit(tree, scheduled=False), consume=True, draft=True)

        made = own_source(tree) or run_tasks([source], BUILD_SECONDS)[0][0]
        return build_all([made], timeout=BUILD_SECONDS)[0]

    def _watched(self, body: Body, around: Body) -> Body:
        result: list[Node] = []
        for node in body:
            before = self._before(node, (*around, node) if not isinstance(node, Loop) else around)
            changed = map_bodies(node, lambda inner, node=node: self._watched(inner, (*around, node)))  # type: ignore[misc]
            match changed:
                case Loop():
                    changed = replace(changed, parallel=False)
                case Assign():
                    changed = replace(changed, atomic=False)
                case While():
                    changed = replace(changed, body=changed.body + before)
            result += [*before, changed]
        return tuple(result)

    def _before(self, node: Node, around: Body) -> Body:
        """What watches the node's own expressions."""
        tests: list[Node] = []
        marks: list[Node] = []
        seen: set[object] = set()
        floats = dict(truncated(self.tree, node))

        def check(
            array: str | None, axis: int | None, index: Expr, size: Expr, guards: tuple[Expr, ...]
        ) -> None:
            if (index, size, guards) in seen or (array and is_below(self.tree, around, index, size)):
                return
            seen.add((index, size, guards))
            self._checks.append(_Check(array, axis, index, size, around))
            sides = (_INDEX, index), (_SIZE, size)
            values = tuple(Assign(own, converted(value, "float64", self.tree)) for own, value in sides)
            shown = tuple(Operand(own.array + "_in", own, ()) for own, _ in sides)
            abort = Call("Tasklet", shown, Abort(f"check {len(self._checks) - 1} fails at"))
            inside = op("and", op(">=", _INDEX, Const(0.0)), op("<", _INDEX, _SIZE))
            tests.extend(_guarded(guards, (*values, If(op("not", inside), (abort,)))))

        def mark(test: Expr, guards: tuple[Expr, ...]) -> None:
            side = op("+", Const(2 * len(self._tests)), cast("int64", test))
            self._tests.append(test)
            marks.extend(_guarded(guards, (Assign(Load(_TAKEN, (side,)), number(1, "int8")),)))

        def visit(expr: Expr, guards: tuple[Expr, ...]) -> None:
            for n, part in enumerate(operands(expr)):
                visit(part, guards + _guards(expr, n))
            if expr in floats:
                limits = np.iinfo(floats[expr])
                above = op("-", converted(expr, "float64", self.tree), Const(float(limits.min)))
                check(None, None, above, Const(float(limits.max) - limits.min), (*guards, Load(_CASTS)))
            if isinstance(expr, Load):
                array = self.tree.arrays[expr.array]
                for axis, (index, size) in enumerate(zip(expr.index, array.shape, strict=True)):
                    check(array.base or expr.array, None if array.base else axis, index, size, guards)
                if array.base:
                    base = self.tree.arrays[array.base]
                    end = add(offset([add(size, -1) for size in base.shape], base), 1)
                    check(array.base, None, offset(expr.index, array), end, guards)
            elif self._branches and isinstance(expr, Op) and expr.op == "if":
                mark(expr.args[0], guards)
            elif self._branches and isinstance(expr, Op) and expr.op in SELECTIONS and loads(expr):
                mark(op("<", *expr.args[:2]) if expr.op.isalpha() else expr, guards)

        for operand in node.operands if isinstance(node, Call) else ():
            filled = tuple(op(">", size, ZERO) for size in operand.shape)
            for corner in ([ZERO] * len(operand.shape), [add(size, -1) for size in operand.shape]):
                visit(element_at(operand.element, corner), filled)
        for expr in () if isinstance(node, Call) else expressions(node):
            visit(expr, ())
        if self._branches and isinstance(node, If | While):
            mark(node.condition, ())
        return (*tests, *marks)


def _guarded(guards: tuple[Expr, ...], body: Body) -> Body:
    for guard in reversed(guards):
        body = (If(guard, body),)
    return body


def _guards(expr: Expr, position: int) -> tuple[Expr, ...]:
    """What has to hold for an operand to be computed."""
    if not isinstance(expr, Op) or not position:
        return ()
    if expr.op == "if":
        return (expr.args[0] if position == 1 else op("not", expr.args[0]),)
    earlier = expr.args[:position] if expr.op in ("and", "or") else ()
    return tuple(op("not", part) if expr.op == "or" else part for part in earlier)
