"""The race check for parallel loops that DaCe made."""

from hotloop.tree.dependences import marked_private, meetings, starts_fresh
from hotloop.tree.expr import Op, loads, uncast
from hotloop.tree.nodes import Assign, Call, Loop, Tree
from hotloop.tree.polyhedra import Site, sites
from hotloop.tree.walk import walk


def _atomic_operator(site: Site) -> str | None:
    """The operator of the atomic update whose target this is, unless the other operand reads it too."""
    node = site.node
    if not (isinstance(node, Assign) and node.atomic and isinstance(value := uncast(node.value), Op)):
        return None
    if site.element != node.target or loads(node.value).count(node.target) != 1:
        return None
    return "+" if value.op == "-" else value.op


def _is_read_first(tree: Tree, loop: Loop, name: str) -> bool:
    """A call counts as reading what it may only partly write, which says nothing here."""
    first = next(sites(tree, loop.body, {name}), None)
    return first is not None and not first.is_write and not isinstance(first.node, Call)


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
            # What a sequential loop carried along, or all threads shared, is read before it has a value.
            doubtful = name in tree.symbols or _is_read_first(tree, loop, name)
            if doubtful and not starts_fresh(tree, (*around, loop), loop.body, name):
                found.setdefault(name, False)
    return found
