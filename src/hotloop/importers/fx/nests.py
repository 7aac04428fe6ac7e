"""Loop nests over a tensor's elements, cut into as many pieces as its views need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hotloop.importers.fx.body import Body, Element
from hotloop.importers.fx.index import Index, Loop, Position, Split
from hotloop.importers.fx.sizes import Size, Unsupported, rough

_MAX_PIECES = 32
_SHORT = 64
"""An innermost loop of fewer iterations joins the one around it, where every access allows that."""


@dataclass
class Nest:
    loops: list[Loop]
    body: Body
    offsets: dict[Index, Index] = field(init=False)
    """Each of the body's, in the variables of `loops`."""

    def __post_init__(self) -> None:
        elements = (each for each in (*self.body.lines, *self.body.stores) if isinstance(each, Element))
        self.offsets = {each.offset: each.offset for each in elements}

    def join(self, position: int) -> bool:
        """Makes one loop of this one and the next, if every access allows that."""
        outer, inner = self.loops[position : position + 2]
        if any(index.step(outer) != index.step(inner) * inner.size for index in self.offsets.values()):
            return False
        both = Index.over(outer.size * inner.size)
        self.loops[position : position + 2] = both.loops
        self.offsets = {
            old: index.replaced(outer, Index()).replaced(inner, both) for old, index in self.offsets.items()
        }
        return True

    def join_short_loops(self) -> None:
        while len(self.loops) > 1 and rough(self.loops[-1].size) < _SHORT and self.join(len(self.loops) - 2):
            pass


def nests_over(
    shape: Sequence[Size], order: Sequence[int], fill: Callable[[Body, Position], None]
) -> list[Nest]:
    """Nests that together call `fill` once for every position. `order` gives the axes, outermost first."""
    whole = tuple(map(Index.over, shape))
    waiting, nests = [([loop for axis in order for loop in whole[axis].loops], whole)], []
    for _ in range(8 * _MAX_PIECES):
        loops, position = waiting.pop()
        try:
            fill(body := Body(), position)
            nests.append(Nest(loops, body))
        except Split as split:
            if split.loop not in loops:
                raise Unsupported("an index from the data goes through a reshape") from None
            at = loops.index(split.loop)
            waiting += [
                (
                    [*loops[:at], *piece.loops, *loops[at + 1 :]],
                    tuple(each.replaced(split.loop, piece) for each in position),
                )
                for piece in reversed(split.pieces)
            ]
        if not waiting:
            return nests
        if len(nests) + len(waiting) > _MAX_PIECES:
            break
    raise Unsupported(f"its reshapes and joins cut a loop into more than {_MAX_PIECES} pieces")
