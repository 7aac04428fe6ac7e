"""Whether an access stays inside its array, whichever way the branches around it go."""

from hotloop.tree.expr import Load
from hotloop.tree.nodes import Body, Loop, Tree
from hotloop.tree.polyhedra import Polyhedra, Site, is_subset
from hotloop.tree.walk import written


def in_bounds(tree: Tree, around: Body, load: Load) -> bool:
    """True only if the bounds of the loops in `around` prove it."""
    if not load.index:
        return True
    nest = tuple((node, False) for node in around if isinstance(node, Loop))
    polyhedra = Polyhedra(tree, written(around[:1]), ())
    found = polyhedra.instances(Site(load.array, load, False, around[-1], nest), "a")
    sizes = [polyhedra.affine(size, found.variables) for size in tree.arrays[load.array].shape]
    if None in found.index + sizes:
        return False
    variables = found.variables.values()
    inside = [f"0 <= {index} and {index} < {size}" for index, size in zip(found.index, sizes, strict=True)]
    return is_subset(polyhedra.set(variables, found.constraints), polyhedra.set(variables, inside))
