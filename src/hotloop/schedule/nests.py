"""Questions about the shape of a nest, which several actions and passes ask."""

from collections.abc import Callable

from hotloop.tree.affine import constant, sub
from hotloop.tree.nodes import Body, Loop, Node
from hotloop.tree.walk import children, loops, map_bodies


def perfect_nest(loop: Loop) -> list[Loop]:
    """The loop and those that are each the only thing in the one before."""
    band = [loop]
    while len(band[-1].body) == 1 and isinstance(inner := band[-1].body[0], Loop):
        band.append(inner)
    return band


def is_innermost(node: Node) -> bool:
    return isinstance(node, Loop) and not loops(node.body)


def constant_trips(loop: Loop) -> int:
    """0 if the number of iterations is not a constant."""
    return len(range(0, constant(sub(loop.stop, loop.start)) or 0, loop.step))


def height(node: Node) -> int:
    """How many loops deep the node is, itself included."""
    return isinstance(node, Loop) + max(map(height, children(node)), default=0)


def replace_outermost(body: Body, change: Callable[[Loop], Body | None]) -> Body:
    """Replaces each loop for which `change` has an answer, and looks inside only the others."""
    result: list[Node] = []
    for node in body:
        new = change(node) if isinstance(node, Loop) else None
        result += (map_bodies(node, lambda b: replace_outermost(b, change)),) if new is None else new
    return tuple(result)
