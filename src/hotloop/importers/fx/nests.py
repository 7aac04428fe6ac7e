"""Loop nests as MLIR text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hotloop.importers.fx.body import Body, Line
from hotloop.importers.fx.index import Index, Loop, Position, Split, Unsupported

_MAX_PIECES = 32
_SHORT = 64
"""An innermost loop of fewer iterations joins the one around it, where every access allows that."""


@dataclass
class Nest:
    loops: list[Loop]
    body: Body

    def text(self) -> Iterator[str]:
        loops, lines = self._joined()
        names = {loop: f"%i{depth}" for depth, loop in enumerate(loops)}
        for depth, loop in enumerate(loops, 1):
            yield f"{'  ' * depth}affine.for {names[loop]} = 0 to {loop.size} {{"
        for line in lines:
            if "affine.apply" in line.text:
                dimensions = {loop: name.replace("%i", "d") for loop, name in names.items()}
                mapping = f"({', '.join(dimensions.values())}) -> ({_sum(line.position[0], dimensions)})"
                where = f"affine_map<{mapping}>({', '.join(names.values())})"
            else:
                where = ", ".join(_sum(index, names) for index in line.position)
            yield "  " * (len(loops) + 1) + line.text.replace("{}", where)
        for depth in range(len(loops), 0, -1):
            yield "  " * depth + "}"

    def _joined(self) -> tuple[list[Loop], list[Line]]:
        loops, lines = list(self.loops), self.body.lines
        while len(loops) > 1 and loops[-1].size < _SHORT:
            outer, inner = loops[-2:]
            indices = [index for line in lines for index in line.position]
            if any(index.step(outer) != index.step(inner) * inner.size for index in indices):
                break
            both = Index.over(outer.size * inner.size)
            loops[-2:] = both.loops
            lines = [
                Line(text, tuple(index.replaced(outer, Index()).replaced(inner, both) for index in position))
                for text, position in lines
            ]
        return loops, lines


def _sum(index: Index, names: dict[Loop, str]) -> str:
    terms = [f"{names[loop]} * {step}" if step > 1 else names[loop] for loop, step in index.terms]
    return " + ".join(terms + [str(index.offset)] * bool(index.offset or not terms))


def nests_over(
    shape: Sequence[int], order: Sequence[int], fill: Callable[[Body, Position], None]
) -> list[Nest]:
    """Nests that together call `fill` once for every position. `order` gives the axes, outermost first."""
    whole = tuple(map(Index.over, shape))
    waiting, nests = [([loop for axis in order for loop in whole[axis].loops], whole)], []
    while waiting:
        loops, position = waiting.pop()
        try:
            fill(body := Body(), position)
            nests.append(Nest(loops, body))
        except Split as split:
            at = loops.index(split.loop)
            waiting += [
                (
                    [*loops[:at], *piece.loops, *loops[at + 1 :]],
                    tuple(each.replaced(split.loop, piece) for each in position),
                )
                for piece in reversed(split.pieces)
            ]
        if len(nests) + len(waiting) > _MAX_PIECES:
            raise Unsupported(f"its reshapes and joins cut a loop into more than {_MAX_PIECES} pieces")
    return nests
