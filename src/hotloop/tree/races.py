"""The race check for parallel loops that DaCe made."""

from hotloop.tree.dependences import marked_private, meetings, starts_fresh
from hotloop.tree.expr import Op, loads
from hotloop.tree.nodes import Assign, Loop, Tree
from hotloop.tree.polyhedra import Site
from hotloop.tree.walk import walk


def _atomic_operator(site: Site) -> str | None:
    """The operator of the atomic update whose target this is, unless the other operand reads it too."""
    node = site.node
    if not (isinstance(node, Assign) and node.atomic and isinstance(node.value, Op)):
        return None
    if site.element != node.target or loads(node.value).count(node.target) != 1:
        return None
    return "+" if node.value.op == "-" else node.value.op


def races(tree: Tree) -> dict[str, bool]:
    """The arrays on which iterations of a parallel loop may collide, each with whether they certainly do."""
    found: dict[str, bool] = {}
    for loop, around in walk(tree.body):
        if not (isinstance(loop, Loop) and loop.parallel):
            continue
        for one, other, certain in meetings(
            tree, around, (loop,), (loop,), [(loop, -1)], marked_private(loop)
        ):
            if _atomic_operator(one) is None or _atomic_operator(one) != _atomic_operator(other):
                found[one.storage] = found.get(one.storage, False) or certain
        for name in loop.private:
            # A symbol that a sequential loop carried along is read here before it has a value.
            if name in tree.symbols and not starts_fresh(tree, (*around, loop), loop.body, name):
                found.setdefault(name, False)
    return found
