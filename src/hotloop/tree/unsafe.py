"""The sizes and the index values at which a program certainly reaches outside an array."""

from collections.abc import Iterator, Mapping

import islpy

from hotloop.tree.expr import ZERO, Expr, Load, Name, certain_loads, loads, mentioned
from hotloop.tree.nodes import Call, If, Let, Loop, Tree
from hotloop.tree.polyhedra import Polyhedra, Site, sites
from hotloop.tree.walk import expressions, loops, written


def _certain_sites(tree: Tree) -> Iterator[Site]:
    """Those that no test inside their statement can rule out."""
    for site in sites(tree, tree.body, [name for name, array in tree.arrays.items() if array.shape]):
        certain = (load for expr in expressions(site.node) for load in certain_loads(expr))
        if site.element.index and (isinstance(site.node, Call) or site.element in certain):
            yield site


def unsafe_sizes(tree: Tree) -> dict[str, str]:
    """By array, an isl set whose parameters are symbols and integer arguments."""
    found: dict[str, islpy.Set] = {}
    changing, seen = written(tree.body), set()
    for site in _certain_sites(tree):
        plain = {
            (Name(n.var), n.stop)
            for n, _ in site.around
            if isinstance(n, Loop) and (n.start, n.step) == (ZERO, 1)
        }
        for index, size in zip(site.element.index, tree.arrays[site.element.array].shape, strict=True):
            if (index, size) in plain:
                continue
            polyhedra = Polyhedra(tree, changing, ())
            at = polyhedra.instances(
                Site("", Load("", (index, size)), False, If(ZERO, ()), site.around, site.block), "a"
            )
            names = [_argument(tree, atom) for atom in polyhedra.parameters]
            if not at.exact or None in at.index or None in names:
                continue
            text = polyhedra.set(
                at.variables.values(), [*at.constraints, "({0} < 0 or {0} >= {1})".format(*at.index)]
            )
            if (key := (site.storage, text, *names)) in seen:
                continue
            seen.add(key)
            unsafe = islpy.Set(text).params()
            for position, name in enumerate(names):
                unsafe = unsafe.set_dim_name(islpy.dim_type.param, position, f"of_{name}")
            if not unsafe.is_empty():
                found[site.storage] = (
                    found[site.storage].union(unsafe).coalesce() if site.storage in found else unsafe
                )
    return {name: str(unsafe) for name, unsafe in found.items()}


def _argument(tree: Tree, atom: Expr) -> str | None:
    if isinstance(atom, Load) and not atom.index and tree.arrays[atom.array].role == "argument":
        name = (
            atom.array
            if "int" in tree.arrays[atom.array].dtype and not tree.arrays[atom.array].persistent
            else ""
        )
    else:
        name = atom.id if isinstance(atom, Name) else ""
    return name if name and name.isascii() else None


def holds_sizes(text: str, values: Mapping[str, int]) -> bool:
    unsafe = islpy.Set(text)
    for position in range(unsafe.dim(islpy.dim_type.param)):
        value = values[str(unsafe.get_dim_name(islpy.dim_type.param, position)).removeprefix("of_")]
        unsafe = unsafe.fix_val(islpy.dim_type.param, position, islpy.Val(str(value)))
    return not unsafe.is_empty()


def gathers(tree: Tree) -> list[tuple[str, str, Expr]]:
    """Arguments whose every element is an index, each with the array that it indexes and that axis's size."""
    found, changing = [], written(tree.body) | {loop.var for loop in loops(tree.body)}
    for site in _certain_sites(tree):
        around = [node for node, _ in site.around]
        whole = {
            (Name(n.var), n.stop) for n in around if isinstance(n, Loop) and (n.start, n.step) == (ZERO, 1)
        }
        if not all(isinstance(node, Loop) for node in around):
            continue
        # DaCe's frontend puts an index into a symbol first.
        earlier = around[-1].body if around and isinstance(around[-1], Loop) else ()
        lets = {
            Name(n.name): n.value
            for n in earlier[: earlier.index(site.node) if earlier else 0]
            if isinstance(n, Let)
        }
        for index, size in zip(site.element.index, tree.arrays[site.element.array].shape, strict=True):
            source = lets.get(index, index) if isinstance(index, Name) else index
            if not isinstance(source, Load) or (mentioned(size) | {source.array}) & changing or loads(size):
                continue
            array = tree.arrays[source.array]
            axes = set(zip(source.index, array.shape, strict=True))
            if (
                array.role == "argument"
                and "int" in array.dtype
                and axes
                and axes <= whole
                and len(axes) == len(array.shape)
            ):
                found.append((source.array, site.storage, size))
    return list(dict.fromkeys(found))
