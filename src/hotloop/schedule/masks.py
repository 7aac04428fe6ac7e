"""Runs the iterations of a loop side by side, with a mask in place of each branch, for the action `simd`."""

from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, replace

from hotloop.schedule.action import require
from hotloop.schedule.cursor import Cursor
from hotloop.tree.affine import add
from hotloop.tree.dependences import starts_fresh
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, Op, certain_loads, mentioned, op, rewrite
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Let, Loop, Node, Tree, While
from hotloop.tree.routines import Abort
from hotloop.tree.speculation import is_harmless, sure_loads
from hotloop.tree.types import number, read_as
from hotloop.tree.walk import bind, map_expressions, transform, usage, used, written


@dataclass(frozen=True)
class _Lanes:
    """Statements that each lane runs. Those that are not `simd` run for one lane after the other."""

    body: Body
    simd: bool


@dataclass(frozen=True)
class _Together:
    """A loop, a branch or a statement that runs once for all lanes."""

    header: Node
    steps: tuple["_Lanes | _Together", ...] = ()


_Steps = Iterator[_Lanes | _Together]


class Masker:
    """`body` is that of `cursor`'s loop. Each iteration has its own of the variables in `own`."""

    def __init__(self, cursor: Cursor, body: Body, own: set[str], width: int, mask_type: str) -> None:
        self.cursor, self.width, self.mask_type = cursor, Const(width), mask_type
        tree = cursor.tree
        self.shapes = {n: tree.arrays[n].shape for n in own if n in tree.arrays and tree.arrays[n].shape}
        self.own = set(self.shapes)
        self.flags: list[str] = []
        self.blended: set[str] = set()
        types = {
            n: tree.arrays[n].dtype if n in tree.arrays else read_as(tree.symbols[n])
            for n in sorted(own - self.own)
        }
        twins = {name: self._scalar(name, dtype) for name, dtype in types.items()}

        def as_scalar(node: Node) -> Body:
            return (Assign(twins[node.name], node.value, line=node.line) if isinstance(node, Let) else node,)

        def twin(part: Expr) -> Expr:
            return twins.get(part.id if isinstance(part, Name) else getattr(part, "array", ""), part)

        self.body = map_expressions(transform(body, as_scalar), twin)
        self.sure = sure_loads(self.body)

    @property
    def _tree(self) -> Tree:
        return replace(self.cursor.tree, arrays={**self.cursor.tree.arrays, **self.cursor.arrays})

    def _scalar(self, stem: str, dtype: str) -> Load:
        self.own.add(name := self.cursor.declare(stem, Array(dtype, ())))
        return Load(name)

    def block(self) -> tuple[Body, tuple[str, ...]]:
        """The statements for the iterations from the loop's variable on, and what is private to them."""
        steps = tuple(self._steps(self.body, None, (*self.cursor.around, self.cursor.loop)))
        runs = list(_runs(steps := _merged(steps)))
        tree = self._tree
        lasting = sorted(
            name
            for name in self.own
            if name in self.shapes
            or sum(name in used(run) for run in runs) > 1
            or not all(starts_fresh(tree, (), run, name) for run in runs)
        )
        kinds = {name: tree.arrays[name].dtype for name in lasting}
        # A mask keeps the width of the values that it chooses between.
        rows = {
            name: self.cursor.declare(
                f"{name}_lanes",
                Array(self.mask_type if own == "bool" else own, (*self.shapes.get(name, ()), self.width)),
            )
            for name, own in kinds.items()
        }

        def lanes(run: _Lanes) -> Loop:
            lane = Name(self.cursor.fresh(f"{self.cursor.loop.var}_lane"))

            def element(part: Expr) -> Expr:
                if not (isinstance(part, Load) and part.array in rows):
                    return part
                return Load(rows[part.array], (*part.index, lane))

            def value(part: Expr) -> Expr:
                is_mask = isinstance(part, Load) and kinds.get(part.array) == "bool"
                return op("!=", element(part), number(0, self.mask_type)) if is_mask else element(part)

            def statement(node: Node) -> Node:
                if isinstance(node, If):
                    return If(rewrite(node.condition, value), tuple(map(statement, node.body)))
                if not (isinstance(node, Assign) and kinds.get(node.target.array) == "bool"):
                    return map_expressions((node,), value)[0]
                stored = op(self.mask_type, rewrite(node.value, value))
                index = (*(rewrite(each, value) for each in node.target.index), lane)
                return replace(node, target=Load(rows[node.target.array], index), value=stored)

            var = self.cursor.loop.var
            body = bind(tuple(map(statement, run.body)), {var: add(Name(var), lane)})
            private = tuple(sorted(self.own & written(body)))
            return Loop(lane.id, ZERO, self.width, body, private=private, simd=run.simd)

        zeros = tuple(Assign(Load(name), number(0, kinds[name])) for name in lasting if name in self.blended)
        first = (lanes(_Lanes(zeros, True)),) if zeros else ()
        return (*first, *_written_out(steps, lanes)), (*rows.values(), *self.flags)

    def _steps(self, body: Body, mask: Expr | None, around: Body) -> _Steps:
        for node in body:
            match node:
                case Assign():
                    node = replace(node, value=(yield from self._fetched(node.value, mask, around)))
                    yield self._assignment(node, mask, around, body)
                case If():
                    yield from self._branches(node, mask, around)
                case Loop() if not (mentioned(node.start) | mentioned(node.stop)) & self._varying:
                    together = replace(node, private=())
                    inner = _Together(together, tuple(self._steps(node.body, mask, (*around, node))))
                    yield from self._if_any(mask, inner)
                case Loop():
                    counter = self._scalar(node.var, "int64")
                    steps = (*bind(node.body, {node.var: counter}), Assign(counter, add(counter, node.step)))
                    yield self._assignment(Assign(counter, node.start), mask, around, ())
                    goes_on = op("<" if node.step > 0 else ">", counter, node.stop)
                    yield from self._while(While(goes_on, steps), mask, around)
                case While():
                    yield from self._while(node, mask, around)
                case _:
                    require(isinstance(node, Call) and isinstance(node.routine, Abort), "it holds a call")
                    yield from _guarded(node, mask) if used((node,)) else self._if_any(mask, _Together(node))

    @property
    def _varying(self) -> set[str]:
        return {*self.own, *written(self.body), self.cursor.loop.var}

    def _fetched(self, value: Expr, mask: Expr | None, around: Body) -> Generator[_Lanes, None, Expr]:
        """`value` over scalars in place of the elements that only the lanes of `mask` may read."""
        found: dict[Expr, Load] = {}
        for load in dict.fromkeys(certain_loads(value)) if mask else ():
            if load.array not in written(self.body) and not is_harmless(self._tree, around, load, self.sure):
                found[load] = own = self._scalar(
                    load.array.strip("_"), dtype := self._tree.arrays[load.array].dtype
                )
                yield _Lanes((Assign(own, op("if", mask or ZERO, load, number(0, dtype))),), False)
        return _with(value, found)

    def _assignment(self, node: Assign, mask: Expr | None, around: Body, region: Body) -> _Lanes:
        name, tree = node.target.array, self._tree
        is_shared = name not in self.own
        is_plain = not node.atomic and (not is_shared or self.cursor.loop.var in mentioned(node.target))
        if mask is None:
            return _Lanes((node,), is_plain)
        require(name not in self.shapes, f"only some of its iterations write the private array {name}")
        # A branch may be what keeps other threads away from an element.
        is_contested = is_shared and (self.cursor.in_parallel or self.cursor.loop.parallel)
        parts = (node.target, node.value)
        if is_contested or not is_plain or not all(is_harmless(tree, around, e, self.sure) for e in parts):
            return next(_guarded(node, mask))
        is_local = not is_shared and usage(region)[0][name] == usage(self.body)[0][name] > 0
        if is_local and starts_fresh(tree, (), region, name):
            return _Lanes((node,), True)
        self.blended.add(name)
        return _Lanes((replace(node, value=op("where", mask, node.value, node.target)),), True)

    def _narrowed(self, new: Load, mask: Expr | None, test: Expr, around: Body) -> _Steps:
        """Sets `new` for the lanes of `mask` that pass the test."""
        if mask is None:
            yield _Lanes((Assign(new, test),), True)
        elif is_harmless(self._tree, around, test, self.sure):
            yield _Lanes((Assign(new, op("&", mask, test)),), True)
        else:
            yield _Lanes((Assign(new, op("and", mask, test)),), False)

    def _branches(self, node: If, mask: Expr | None, around: Body) -> _Steps:
        taken = self._scalar("taken", "bool")
        yield from self._narrowed(taken, mask, node.condition, around)
        yield from self._steps(node.body, taken, around)
        other = op("not", taken)
        yield from self._steps(node.orelse, other if mask is None else op("&", mask, other), around)

    def _any(self, mask: Expr, flag: Load) -> _Steps:
        yield _Together(Assign(flag, Const(False)))
        yield _Lanes((Assign(flag, op("|", flag, mask)),), True)

    def _flag(self) -> Load:
        self.flags.append(self.cursor.declare("any_lane", Array("bool", ())))
        return Load(self.flags[-1])

    def _if_any(self, mask: Expr | None, step: _Together) -> _Steps:
        if mask is None:
            yield step
        else:
            yield from self._any(mask, flag := self._flag())
            yield _Together(If(flag, ()), (step,))

    def _while(self, node: While, mask: Expr | None, around: Body) -> _Steps:
        active, flag = self._scalar("active", "bool"), self._flag()
        yield from self._narrowed(active, mask, node.condition, around)
        yield from self._any(active, flag)
        again = (*self._narrowed(active, active, node.condition, around), *self._any(active, flag))
        yield _Together(While(flag, ()), (*self._steps(node.body, active, around), *again))


def _with(value: Expr, new: Mapping[Expr, Load]) -> Expr:
    if value in new or not isinstance(value, Op):
        return new.get(value, value)
    return Op(value.op, tuple(_with(arg, new) for arg in value.args))


def _guarded(node: Node, mask: Expr | None) -> Iterator[_Lanes]:
    yield _Lanes((node if mask is None else If(mask, (node,)),), False)


def _merged(steps: tuple[_Lanes | _Together, ...]) -> tuple[_Lanes | _Together, ...]:
    """Joins neighbouring statements into one loop over the lanes. A flag is cleared before that loop."""
    result: list[_Lanes | _Together] = []
    for step in steps:
        last = result[-1] if result else None
        if isinstance(step, _Together):
            clears = isinstance(step.header, Assign) and isinstance(last, _Lanes)
            result.insert(len(result) - clears, replace(step, steps=_merged(step.steps)))
        elif isinstance(last, _Lanes) and last.simd == step.simd:
            result[-1] = _Lanes(last.body + step.body, step.simd)
        else:
            result.append(step)
    return tuple(result)


def _runs(steps: tuple[_Lanes | _Together, ...]) -> Iterator[Body]:
    for step in steps:
        yield from [step.body] if isinstance(step, _Lanes) else _runs(step.steps)


def _written_out(steps: tuple[_Lanes | _Together, ...], lanes: Callable[[_Lanes], Loop]) -> Body:
    def one(step: _Lanes | _Together) -> Node:
        if isinstance(step, _Lanes):
            return lanes(step)
        if isinstance(step.header, Loop | While | If):
            return replace(step.header, body=_written_out(step.steps, lanes))
        return step.header

    return tuple(map(one, steps))
