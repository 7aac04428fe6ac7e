"""Whether an access stays inside its array, whichever way the branches around it go."""

from collections.abc import Mapping

from hotloop.tree.affine import evaluate
from hotloop.tree.expr import ZERO, Expr, Load, Name
from hotloop.tree.nodes import Body, If, Loop, Tree
from hotloop.tree.polyhedra import Polyhedra, Site, is_subset
from hotloop.tree.walk import written


def in_bounds(tree: Tree, around: Body, load: Load) -> bool:
    """True only if the bounds of the loops in `around` prove it."""
    shape = tree.arrays[load.array].shape
    return all(is_below(tree, around, *axis) for axis in zip(load.index, shape, strict=True))


def is_below(
    tree: Tree, around: Body, index: Expr, size: Expr, values: Mapping[str, int] | None = None
) -> bool:
    """As `in_bounds`, for one axis. `values` are of symbols that the program never sets."""
    if any(
        isinstance(n, Loop) and (Name(n.var), n.start, n.stop) == (index, ZERO, size) and n.step > 0
        for n in around
    ):
        return True
    nest = tuple((node, False) for node in around if isinstance(node, Loop))
    polyhedra = Polyhedra(tree, written(around[:1]), ())
    found = polyhedra.instances(Site("", Load("", (index, size)), False, If(ZERO, ()), nest), "a")
    if None in found.index:
        return False
    known = {name: evaluate(atom, values or {}) for atom, name in polyhedra.parameters.items()}
    facts = found.constraints + [f"{name} = {value}" for name, value in known.items() if value is not None]
    variables, inside = found.variables.values(), ["0 <= {0} and {0} < {1}".format(*found.index)]
    return is_subset(polyhedra.set(variables, facts), polyhedra.set(variables, inside))
