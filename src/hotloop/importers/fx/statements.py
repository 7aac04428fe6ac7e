"""From nests to the loop tree. A buffer keeps each of its dimensions, unless a loop runs across two."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count

from hotloop.importers.fx import index as positions
from hotloop.importers.fx.body import Buffer, Element
from hotloop.importers.fx.index import Index, Split
from hotloop.importers.fx.nests import Nest
from hotloop.importers.fx.sizes import Size, Unsupported, at_most, expression
from hotloop.importers.fx.spec import span
from hotloop.importers.fx.values import is_dense, order_of
from hotloop.tree.blocks import nest as loops_over
from hotloop.tree.expr import Expr, Load, Name, rewrite, subexpressions
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Node
from hotloop.tree.routines import Abort


def failure(condition: Expr, message: str) -> Node:
    return If(condition, (Call("Abort", (), Abort(message)),))


class Statements:
    """`arrays` gets all that they use. The buffers in `given` are arguments."""

    def __init__(self, nests: Sequence[Nest], given: Sequence[Buffer]) -> None:
        self.arrays: dict[str, Array] = {}
        self._given, self._numbers = given, count()
        offsets: dict[Buffer, list[Index]] = defaultdict(list, {each: [] for each in given})
        for nest in nests:
            for buffer, offset in (*nest.body.loads, *nest.body.stores):
                assert buffer
                offsets[buffer].append(nest.offsets[offset])
        self._strides = {buffer: self._declare(buffer, own) for buffer, own in offsets.items()}

    def _declare(self, buffer: Buffer, offsets: list[Index]) -> list[Size]:
        order = [
            axis for axis in order_of(buffer.strides) if buffer.shape[axis] != 1 and buffer.strides[axis]
        ]
        sizes, strides = (tuple(each[axis] for axis in order) for each in (buffer.shape, buffer.strides))
        kept: list[tuple[Size, Size]] = []
        joined: Size = 1
        for size, stride in zip(sizes, strides, strict=True):
            joined *= size
            with suppress(Split, Unsupported):
                parts = [divmod(each, stride) for each in offsets]
                if all(at_most(index.highest + 1, joined) for index, _ in parts):
                    offsets, kept, joined = [rest for _, rest in parts], [*kept, (joined, stride)], 1
        dense = is_dense(sizes, strides)
        if not (kept and joined == 1 and set(offsets) <= {Index()} and (dense or len(kept) == len(sizes))):
            kept, dense = [(span(sizes, strides), 1)], True
        shape, steps = (tuple(map(expression, each)) for each in zip(*kept, strict=True))
        role = "argument" if buffer in self._given else "temporary"
        self.arrays[buffer.name] = Array(buffer.kind, shape, role, None if dense else steps)  # type: ignore[arg-type]
        return [stride for _, stride in kept]

    def flat(self, buffer: Buffer) -> str:
        """The name of an array that shows it in one dimension."""
        if buffer not in self._strides:
            self._strides[buffer] = self._declare(buffer, [])
        shape = (expression(span(buffer.shape, buffer.strides)),)
        self.arrays[name := f"{buffer.name}_flat"] = Array(buffer.kind, shape, "alias", base=buffer.name)
        return name

    def loops(self, nest: Nest) -> Body:
        names = [f"i{next(self._numbers)}" for _ in nest.loops]

        def element(buffer: Buffer, offset: Index, values: Mapping[positions.Loop, Expr]) -> Load:
            index = []
            for stride in self._strides[buffer]:
                part, offset = divmod(offset, stride)
                index.append(part.expression(values))
            return Load(buffer.name, tuple(index))

        body = self.body(nest, dict(zip(nest.loops, map(Name, names), strict=True)), element)
        return loops_over(names, [expression(loop.size) for loop in nest.loops], body)

    def body(
        self, nest: Nest, variables: Mapping[positions.Loop, Expr], element: Callable[..., Load]
    ) -> Body:
        """A value that is used once stands where it is used."""
        body, before, pinned = nest.body, list[Node](), _in_scalars(nest)
        made: dict[Expr, Expr] = {}

        def value(expr: Expr) -> Expr:
            return rewrite(expr, lambda part: made.get(part, part))

        def place(each: Element) -> Expr:
            offset = nest.offsets[each.offset]
            values = {loop: variables.get(loop) or value(body.gathered[loop].expr) for loop in offset.loops}
            return element(each.buffer, offset, values) if each.buffer else offset.expression(values)

        for line, scalar in body.lines.items():
            new = place(line) if isinstance(line, Element) else value(line)
            if scalar.expr in pinned:
                self.arrays[name := f"v{next(self._numbers)}"] = Array(scalar.kind, ())
                before.append(Assign(target := Load(name), new))
                new = target
            made[scalar.expr] = new
        stores = [Assign(place(each), value(scalar.expr)) for each, scalar in body.stores.items()]  # type: ignore[arg-type]
        checks = [failure(value(body.failure[0].expr), body.failure[1])] if body.failure else []
        return (*before, *checks, *stores)


def _in_scalars(nest: Nest) -> set[Expr]:
    """The values that are used several times, and the loads that a store could overtake."""
    body = nest.body
    results = [*body.stores.values(), *(body.failure or ())[:1]]
    uses = Counter(scalar.expr for scalar in results)  # type: ignore[union-attr]
    for line, scalar in reversed(body.lines.items()):
        if uses[scalar.expr] and not isinstance(line, Element):
            uses.update(subexpressions(line))
        elif uses[scalar.expr] and isinstance(line, Element):
            uses.update(body.gathered[loop].expr for loop in line.offset.loops if loop in body.gathered)
    stored = {each.buffer for each in body.stores}
    stale = {body.lines[each].expr for each in body.loads if each.buffer in stored and len(stored) > 1}
    return {scalar.expr for scalar in body.lines.values() if uses[scalar.expr] > 1} | stale
