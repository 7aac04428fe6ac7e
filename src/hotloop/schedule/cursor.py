"""Finding the node that an action names, and putting something else in its place."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from hotloop.schedule.action import IllegalError, require, require_none
from hotloop.tree.dependences import can_be_private
from hotloop.tree.expr import ZERO, Expr, Load, Name, mentioned
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Let, Loop, Node, Tree, While
from hotloop.tree.walk import (
    Namer,
    declared,
    loops,
    map_expressions,
    needs,
    shape_names,
    storage,
    touches,
    transform,
    used,
    with_lines_of,
    written,
)


@dataclass
class Cursor:
    """A node with its surroundings, and the declarations of an edit that is under way."""

    tree: Tree
    around: Body
    siblings: Body
    position: int
    arrays: dict[str, Array] = field(default_factory=dict)
    symbols: dict[str, str] = field(default_factory=dict)

    @property
    def node(self) -> Node:
        return self.siblings[self.position]

    @property
    def loop(self) -> Loop:
        assert isinstance(self.node, Loop)
        return self.node

    @property
    def in_parallel(self) -> bool:
        return any(isinstance(node, Loop) and node.parallel for node in self.around)

    @cached_property
    def fresh(self) -> Namer:
        return Namer(declared(self.tree))

    def declare(self, stem: str, array: Array) -> str:
        name = self.fresh(stem)
        self.arrays[name] = array
        return name

    def twin(self, name: str) -> str:
        """A new array or symbol like `name`."""
        if name in self.tree.arrays or name in self.arrays:
            return self.declare(name, self.arrays.get(name) or self.tree.arrays[name])
        new = self.fresh(name)
        self.symbols[new] = self.symbols.get(name) or self.tree.symbols[name]
        return new

    def copy(self, body: Body) -> Body:
        """`body` once more, with loop variables and private names of its own."""
        new = {loop.var: self.fresh(loop.var) for loop in loops(body)}
        new |= {name: self.twin(name) for loop in loops(body) for name in loop.private}
        require_none(shape_names(self.tree, needs(self.tree, body)) & set(new), "an array's shape follows")
        for name in sorted(used(body)):
            if (base := storage(self.tree, name)) != name and base in new:
                new[name] = self.declare(name, replace(self.tree.arrays[name], base=new[base]))

        def relabel(node: Node) -> Body:
            return (replace(node, label=self.fresh(node.label)),) if isinstance(node, Call) else (node,)

        return transform(renamed(body, new), relabel)

    def replaced(self, new: Body, count: int = 1) -> Tree:
        """The tree with `new` instead of this node and the `count - 1` siblings after it."""
        tree, old = self.tree, self.siblings
        unset = written(old[self.position : self.position + count]) - written(new)
        new = with_lines_of(new, old[self.position : self.position + count])
        body = old[: self.position] + new + old[self.position + count :]
        claimed = {name for loop in loops(new) for name in loop.private}
        declared_here = [name for name, array in self.arrays.items() if not array.base] + list(self.symbols)
        unclaimed = [n for n in declared_here if n not in tree.arrays and n not in tree.symbols]
        # What was private to the old loops must not become shared among the threads around them.
        before = loops(old[self.position : self.position + count]) if self.in_parallel else []
        unclaimed += sorted({name for loop in before for name in loop.private} & needs(tree, new))
        unclaimed = [name for name in unclaimed if name not in claimed]
        for depth in reversed(range(len(self.around))):
            parent = self.around[depth]
            assert isinstance(parent, Loop | While | If)
            if isinstance(parent, If) and old is parent.orelse:
                changed: Node = replace(parent, orelse=body)
            elif isinstance(parent, Loop):
                # What was declared here belongs to the innermost parallel loop, unless it moved further in.
                private = (
                    *(name for name in parent.private if name not in claimed),
                    *unclaimed * parent.parallel,
                )
                changed = replace(parent, body=body, private=private)
                unclaimed = [] if parent.parallel else unclaimed
            else:
                changed = replace(parent, body=body)
            old = _siblings(self.around[depth - 1], parent) if depth else tree.body
            body = tuple(changed if node is parent else node for node in old)
        tree = replace(
            tree, body=body, arrays={**tree.arrays, **self.arrays}, symbols={**tree.symbols, **self.symbols}
        )
        return _keeping_set(tree, (unset & set(tree.symbols)) - set(tree.free))

    def movable(self, loop: Loop | None = None) -> Loop:
        """The loop as a plain sequential one, ready to be split, merged or moved."""
        loop = loop or self.loop
        moving = {loop.var} | written(loop.body)
        require_none(shape_names(self.tree, needs(self.tree, loop.body)) & moving, "an array's shape follows")
        bounds = {storage(self.tree, name) for name in mentioned(loop.start) | mentioned(loop.stop)}
        require_none(bounds & {storage(self.tree, name) for name in moving}, "the bounds read")
        return sequential(loop, self.in_parallel)

    def privatizable(self, names: set[str], *inner: Loop) -> set[str]:
        """Those of `names` that can be private to this loop, or to the last of the loops `inner` in it."""
        band = (self.loop, *inner)
        return {name for name in names if can_be_private(self.tree, self.around + band[:-1], band[-1], name)}


def _keeping_set(tree: Tree, symbols: set[str]) -> Tree:
    """Code that never runs may still read a symbol that has lost its last `Let`. No caller passes that."""
    if not symbols or not (unset := (symbols & needs(tree, tree.body)) - written(tree.body)):
        return tree

    def started(body: Body, names: Iterable[str]) -> Body:
        return (*(Let(name, ZERO) for name in sorted(names)), *body)

    def inside(node: Node) -> Body:
        if isinstance(node, Loop) and (own := unset.intersection(node.private)):
            return (replace(node, body=started(node.body, own)),)
        return (node,)

    body = transform(tree.body, inside)
    return replace(tree, body=started(body, unset - written(body)))


def _siblings(parent: Node, child: Node) -> Body:
    if isinstance(parent, If) and not any(node is child for node in parent.body):
        return parent.orelse
    assert isinstance(parent, Loop | While | If)
    return parent.body


def _search(
    tree: Tree, body: Body, around: Body, hit: Callable[[Node], bool], var: str | None
) -> Cursor | None:
    for position, node in enumerate(body):
        if hit(node):
            return Cursor(tree, around, body, position)
        if isinstance(node, Loop | While | If) and (var is None or touches(node, var)):
            for inner in (node.body, node.orelse) if isinstance(node, If) else (node.body,):
                if found := _search(tree, inner, (*around, node), hit, var):
                    return found
    return None


def find_loop(tree: Tree, var: str) -> Cursor:
    if found := _search(tree, tree.body, (), lambda node: isinstance(node, Loop) and node.var == var, var):
        return found
    raise IllegalError(f"there is no loop {var}")


def find_call(tree: Tree, label: str) -> tuple[Cursor, Call]:
    found = _search(tree, tree.body, (), lambda node: isinstance(node, Call) and node.label == label, None)
    if found is None or not isinstance(found.node, Call):
        raise IllegalError(f"there is no call {label}")
    return found, found.node


def sequential(loop: Loop, in_parallel: bool) -> Loop:
    """Running the iterations in order is one of the ways in which a parallel loop may run."""

    def plain(node: Node) -> Body:
        if isinstance(node, Assign) and node.atomic and not in_parallel:
            return (replace(node, atomic=False),)
        return (replace(node, parallel=False),) if isinstance(node, Loop) and node.parallel else (node,)

    if not loop.parallel:
        return replace(loop, private=()) if loop.private else loop
    return replace(loop, body=transform(loop.body, plain), parallel=False, private=())


def only_loop(loop: Loop) -> Loop:
    require(
        len(loop.body) == 1 and isinstance(loop.body[0], Loop), f"the body of {loop.var} is not a single loop"
    )
    assert isinstance(loop.body[0], Loop)
    return loop.body[0]


def renamed(body: Body, new: Mapping[str, str]) -> Body:
    """`body` with other names for arrays, symbols and loop variables."""

    def part(expr: Expr) -> Expr:
        if isinstance(expr, Name) and expr.id in new:
            return Name(new[expr.id])
        return Load(new[expr.array], expr.index) if isinstance(expr, Load) and expr.array in new else expr

    def header(node: Node) -> Body:
        if isinstance(node, Loop):
            private = tuple(new.get(name, name) for name in node.private)
            return (replace(node, var=new.get(node.var, node.var), private=private),)
        return (replace(node, name=new.get(node.name, node.name)),) if isinstance(node, Let) else (node,)

    return transform(map_expressions(body, part), header) if new else body
