"""Removes what the frontend and other actions leave behind: scalar temporaries, dead stores, one-trip loops.

A value is put in the place of its variable only where the variable has a single definition, that definition
comes before every use, and nothing that it reads is written in between. It keeps the variable's type.
"""

from dataclasses import dataclass, replace

from hotloop.schedule.action import Action, require_change
from hotloop.schedule.cursor import sequential
from hotloop.tree.affine import constant, is_size, simplify, sub
from hotloop.tree.dependences import marked_private
from hotloop.tree.expr import (
    ONE,
    Const,
    Expr,
    Load,
    Name,
    Op,
    is_cast,
    loads,
    mentioned,
    subexpressions,
    substitute,
    uncast,
)
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Node, Tree
from hotloop.tree.operators import LAZY
from hotloop.tree.types import converted, dtype_of, narrowest
from hotloop.tree.walk import (
    bind,
    children,
    expressions,
    loops,
    map_bodies,
    map_expressions,
    needs,
    shape_names,
    storage,
    touches,
    transform,
    usage,
    used,
    walk,
    written,
)


@dataclass(frozen=True)
class Clean(Action):
    name = "clean"
    summary = ""

    def apply(self, tree: Tree) -> Tree:
        result, previous = _scalars(tree), None
        while result.body != previous:
            previous = result.body
            result = _Forwarder(_pruned(result)).run()
        require_change(result.body != tree.body, "there is nothing to clean")
        live = needs(result, result.body)

        per_thread = {loop.var: marked_private(loop) for loop in loops(tree.body) if loop.parallel}

        def update_private(node: Node) -> Body:
            if not isinstance(node, Loop):
                return (node,)
            # A parallel loop takes over what was private to an inner loop that is gone.
            orphans = sorted(per_thread[node.var] - marked_private(node)) if node.parallel else ()
            private = tuple(name for name in (*node.private, *orphans) if name in live)
            return (node if private == node.private else replace(node, private=private),)

        arrays = {
            name: array for name, array in result.arrays.items() if name in live or array.role == "argument"
        }
        return replace(result, body=transform(result.body, update_private), arrays=arrays)


def _scalars(tree: Tree) -> Tree:
    """Temporaries of one element become scalars."""
    pinned = {array.base for array in tree.arrays.values()}
    pinned |= {name for node, _ in walk(tree.body) if isinstance(node, Call) for name in used((node,))}
    single = {
        name: replace(array, shape=(), strides=None)
        for name, array in tree.arrays.items()
        if array.role == "temporary" and set(array.shape) == {ONE} and name not in pinned
    }
    if not single:
        return tree
    body = map_expressions(
        tree.body, lambda p: Load(p.array) if isinstance(p, Load) and p.array in single else p
    )
    return replace(tree, body=body, arrays={**tree.arrays, **single})


def _pruned(tree: Tree) -> Tree:
    reads = usage(tree.body)[0]
    layout = shape_names(tree, needs(tree, tree.body))
    live = {storage(tree, name) for name in reads} | layout
    live |= {name for name, array in tree.arrays.items() if array.role == "argument"}

    def prune(node: Node) -> Body:
        if isinstance(node, Assign | Let):
            (name,) = written((node,))
            pointless = isinstance(node, Assign) and node.target == node.value
            return () if pointless or storage(tree, name) not in live else (node,)
        if isinstance(node, Loop | If) and not children(node):
            return ()
        if (
            isinstance(node, Loop)
            and constant(sub(node.stop, node.start)) == node.step
            and node.var not in layout
        ):
            return bind(sequential(node, in_parallel=True).body, {node.var: node.start})
        if isinstance(node, If) and isinstance(node.condition, Const):
            return node.body if node.condition.value else node.orelse
        return (node,)

    return replace(tree, body=transform(tree.body, prune))


class _Forwarder:
    def __init__(self, tree: Tree) -> None:
        self.arrays = dict(tree.arrays)
        self.tree = replace(tree, arrays=self.arrays)
        self.reads, self.writes = usage(tree.body)
        self.layout = shape_names(tree, tree.arrays)
        self.pinned = {array.base for array in tree.arrays.values()}
        self.changing = {storage(tree, name) for name in self.writes}

    def run(self) -> Tree:
        return replace(self.tree, body=self.body(self.tree.body))

    def body(self, body: Body) -> Body:
        nodes, done = list(body), []
        while nodes:
            node = nodes.pop(0)
            if (forwarded := self.forward(node, nodes)) is None:
                done.append(map_bodies(node, self.body))
            else:
                nodes = forwarded
        return tuple(done)

    def forward(self, node: Node, later: list[Node]) -> list[Node] | None:
        """`later` with the value of the variable that `node` defines in its place, if that is possible."""
        tree = self.tree
        if isinstance(node, Let):
            variable: Expr = Name(node.name)
            name, dtype = node.name, tree.symbols[node.name]
        elif isinstance(node, Assign) and not node.target.index and not node.atomic:
            variable, name = node.target, node.target.array
            dtype = tree.arrays[name].dtype
            if tree.arrays[name].role != "temporary" or name in self.pinned:
                return None
        else:
            return None
        users = [position for position, other in enumerate(later) if touches(other, name)]
        if self.writes[name] != 1 or usage(tuple(later[n] for n in users))[0][name] != self.reads[name]:
            return None
        is_index = isinstance(node, Let) and dtype in ("int32", "int64") and is_size(node.value)
        value = node.value
        sources = {storage(tree, each) for each in mentioned(value)}
        if name in self.layout:
            if not is_index or sources & self.changing:
                return None
            self.reshape(name, value)
        elif not users or not self.fits(node, value, is_index, [later[n] for n in users]):
            return None
        # The last user reads its own operands before it writes.
        last = children(later[users[-1]]) if users else ()
        if users and sources & {storage(tree, each) for each in written((*later[: users[-1]], *last))}:
            return None

        def forwarded(part: Expr) -> Expr:
            return (
                value
                if part == variable
                else converted(part.args[0], part.op, tree)
                if is_cast(part)
                else part
            )

        for position in users:
            (later[position],) = map_expressions((later[position],), forwarded)
        for each, count in usage((If(value, ()),))[0].items():
            self.reads[each] += count * (self.reads[name] - 1)
        return later

    def fits(self, node: Assign | Let, value: Expr, is_index: bool, users: list[Node]) -> bool:
        """Whether the value is cheap or used once, and every user can hold it."""
        (name,) = written((node,))
        if is_index:
            return True
        # An edge skips the reads that a test rules out, but a tasklet is handed all its inputs.
        lazy = (p for p in subexpressions(value) if isinstance(p, Op) and p.op in LAZY)
        if isinstance(node, Let) and any(load.index for part in lazy for load in loads(part)):
            return False
        inner = uncast(value)
        cheap = isinstance(inner, Const | Name) or (isinstance(inner, Load) and not inner.index)
        holders = [n for n, _ in walk(tuple(users)) if name in set().union(*map(mentioned, expressions(n)))]
        if not cheap and (self.reads[name] != 1 or holders[0] is not users[0]):
            return False
        # Conditions and bounds stay as simple as the frontend left them.
        if isinstance(node, Let):
            own = narrowest(value, self.tree)
            plain = dtype_of(own, self.tree) == self.tree.symbols[name] and not is_cast(own)
        else:
            plain = isinstance(value, Load)
        return all(isinstance(n, Assign) or (plain and isinstance(n, If | Let)) for n in holders)

    def reshape(self, name: str, value: Expr) -> None:
        def bound(sizes: tuple[Expr, ...]) -> tuple[Expr, ...]:
            return tuple(simplify(substitute(size, {name: value})) for size in sizes)

        for key, array in self.arrays.items():
            self.arrays[key] = replace(
                array, shape=bound(array.shape), strides=array.strides and bound(array.strides)
            )
        self.layout |= mentioned(value)
