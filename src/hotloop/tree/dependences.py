"""Which accesses can touch the same element, and in which order. Every action's legality rests on this."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from hotloop.tree.affine import coefficient, constant, sub
from hotloop.tree.expr import Const, mentioned, mentions
from hotloop.tree.memo import Answers, content
from hotloop.tree.nodes import Assign, Body, If, Let, Loop, Node, Tree, While
from hotloop.tree.polyhedra import Instances, Polyhedra, Site, are_disjoint, is_subset, same_element, sites
from hotloop.tree.walk import children, expressions, loops, needs, spellings, storage, touches, written

Order = Sequence[tuple[Loop, int]]
"""For each loop, whether the first access runs in an earlier (-1), the same (0) or a later (1) iteration."""
_CONFLICTS, _FRESH = Answers[frozenset[str]](), Answers[bool]()


def question(tree: Tree, around: Body, *bodies: Body) -> tuple:
    """All of the tree that the dependences in these bodies depend on, as a key."""
    bounds = tuple((n.var, n.start, n.stop, n.step) for n in around if isinstance(n, Loop))
    names = needs(tree, sum(bodies, ())).union(*(mentions(end) for each in bounds for end in each[1:3]))
    declarations = frozenset((name, tree.arrays.get(name), tree.symbols.get(name)) for name in names)
    return bounds, declarations, *(tuple(map(content, body)) for body in bodies)


def by_storage(found: Iterable[Site]) -> dict[str, list[Site]]:
    groups: dict[str, list[Site]] = defaultdict(list)
    for site in found:
        groups[site.storage].append(site)
    return groups


def ordered(first: Instances, second: Instances, order: Order) -> list[str]:
    signs = [(loop.var, sign if loop.step > 0 else -sign) for loop, sign in order]
    return [f"{first.variables[var]} {'=><'[sign]} {second.variables[var]}" for var, sign in signs]


def orders_before(first: Site, second: Site, stands_before: bool) -> list[Order]:
    """The ways in which `first` can run before `second`, starting with an earlier outermost iteration."""
    pairs = zip(first.around, second.around, strict=False)
    common = [a for (a, _), (b, _) in pairs if a is b and isinstance(a, Loop)]
    orders: list[Order] = [
        [*((loop, 0) for loop in common[:depth]), (common[depth], -1)] for depth in range(len(common))
    ]
    return orders + [[(loop, 0) for loop in common]] * stands_before


def _plainly_apart(first: Site, second: Site, order: Order) -> bool:
    """The common cases need no isl: along one axis, the two iterations cannot have the same index."""
    inner = {node.var for node, _ in first.around + second.around if isinstance(node, Loop)}
    for a, b in zip(first.element.index, second.element.index, strict=True):
        if isinstance(a, Const) and isinstance(b, Const) and a.value != b.value:
            return True
        for loop, sign in order:
            if not (sign and loop.var in inner and mentioned(a) == {loop.var}):
                continue
            if not (factor := coefficient(a, loop.var)):
                continue
            if a == b:
                return True
            # As after unrolling. The outermost loop starts only once, so its values are whole steps apart.
            is_outermost = all(site.around and site.around[0][0] is loop for site in (first, second))
            if is_outermost and (constant(sub(a, b)) or 0) % (factor * loop.step):
                return True
    return False


def meetings(
    tree: Tree, around: Body, first: Body, second: Body, order: Order = (), ignore: Collection[str] = ()
) -> Iterator[tuple[Site, Site, bool]]:
    """Pairs of accesses, one of each body and at least one a write, that may touch one element in this order.

    The flag says that they certainly do at some size, as opposed to the analysis not knowing.
    """
    changed = [{storage(tree, name) for name in written(body)} for body in (first, second)]
    shared = (changed[0] & needs(tree, second) | changed[1] & needs(tree, first)) - set(ignore)
    if not shared:
        return
    polyhedra = Polyhedra(tree, changed[0] | changed[1], around)
    later = by_storage(sites(tree, second, shared))
    translated: dict[tuple[int, str], Instances] = {}

    def instances(site: Site, prefix: str) -> Instances:
        if (id(site), prefix) not in translated:
            translated[id(site), prefix] = polyhedra.instances(site, prefix)
        return translated[id(site), prefix]

    for name, group in by_storage(sites(tree, first, shared)).items():
        for one, other in ((a, b) for a in group for b in later[name] if a.is_write or b.is_write):
            if name in ignore:
                break
            comparable = one.element.array == other.element.array
            if comparable and _plainly_apart(one, other, order):
                continue
            a, b = instances(one, "a"), instances(other, "b")
            if any(loop.var not in side.variables for loop, _ in order for side in (a, b)):
                # The bounds of a loop are read outside its iterations.
                yield one, other, False
                continue
            meeting = ordered(a, b, order) + (same_element(a, b) if comparable else [])
            variables = [*a.variables.values(), *b.variables.values()]
            # Many pairs have each of these parts in common.
            parts = (a.constraints, b.constraints, meeting)
            if not are_disjoint(*(polyhedra.set(variables, part) for part in parts)):
                yield one, other, comparable and a.exact and b.exact and None not in a.index + b.index


def conflicts(
    tree: Tree, around: Body, first: Body, second: Body, order: Order = (), ignore: Collection[str] = ()
) -> set[str]:
    """The arrays and symbols for which `meetings` finds a pair."""

    def search() -> frozenset[str]:
        settled = set(ignore)
        for site, _, _ in meetings(tree, around, first, second, order, settled):
            settled.add(site.storage)
        return frozenset(settled - set(ignore))

    signs = tuple((content(loop), sign) for loop, sign in order)
    return set(_CONFLICTS.of((question(tree, around, first, second), signs, frozenset(ignore)), search))


def marked_private(loop: Loop) -> set[str]:
    return {name for inner in loops((loop,)) for name in inner.private}


def carried(tree: Tree, around: Body, loop: Loop) -> set[str]:
    """What one iteration of the loop writes and another touches."""
    return conflicts(tree, around, (loop,), (loop,), [(loop, -1)], marked_private(loop))


def starts_fresh(tree: Tree, around: Body, body: Body, name: str) -> bool:
    """Whether `body` writes every element of `name` that it reads before reading it."""
    relevant = spellings(tree, {name})
    users = [position for position, node in enumerate(body) if touches(node, *relevant)]
    if not users:
        return True
    # The narrower the scope, the more of what data decides is a mere parameter in it.
    body = body[users[0] : users[-1] + 1]
    return _FRESH.of((question(tree, around, body), name), lambda: _starts_fresh(tree, around, body, name))


def _starts_fresh(tree: Tree, around: Body, body: Body, name: str) -> bool:
    node = body[0]
    if len(body) == 1 and isinstance(node, Loop | While | If):
        branches = (node.body, node.orelse) if isinstance(node, If) else (node.body,)
        in_header = any(name in mentioned(expr) for expr in expressions(node))
        if not in_header and all(starts_fresh(tree, (*around, node), branch, name) for branch in branches):
            return True
    if _defines_scalar(node, name):
        return True
    found = list(sites(tree, body, {name}))
    if any(site.element.array != name for site in found):
        return False
    polyhedra = Polyhedra(tree, written(body), around)
    return all(_is_covered(polyhedra, found, n) for n, site in enumerate(found) if not site.is_write)


def _defines_scalar(node: Node | None, name: str) -> bool:
    """Whether the node gives a scalar or symbol its value on every path, without reading it first."""
    if isinstance(node, If) and name not in mentioned(node.condition):
        first = [next((n for n in branch if touches(n, name)), None) for branch in (node.body, node.orelse)]
        return all(_defines_scalar(n, name) for n in first)
    if isinstance(node, Assign):
        return node.target.array == name and not node.target.index and name not in mentioned(node.value)
    return isinstance(node, Let) and node.name == name and name not in mentioned(node.value)


def _is_covered(polyhedra: Polyhedra, found: list[Site], position: int) -> bool:
    """Whether every execution of a read has a certain write to the same element before it."""
    read = polyhedra.instances(found[position], "a")
    for axis in (axis for axis, at in enumerate(read.index) if at is None):
        read.index[axis] = read.variables[f"_any{axis}"] = f"any{axis}"  # The data may choose any element.
    options = []
    for other, site in enumerate(found):
        write = polyhedra.instances(site, "b")
        if not site.is_write or not write.exact or None in write.index:
            continue
        for order in orders_before(site, found[position], other < position):
            facts = [*write.constraints, *same_element(read, write), *ordered(write, read, order)]
            bound = ", ".join(write.variables.values())
            options.append(f"({f'exists {bound} : ' * bool(bound)}{' and '.join(facts) or 'true'})")
    # A program that reads outside an array has no result to keep.
    array = polyhedra.tree.arrays.get(found[position].element.array)
    sizes = [polyhedra.affine(size, read.variables) for size in (array.shape if array else ())]
    valid = [f"0 <= {at} and {at} < {size}" for at, size in zip(read.index, sizes, strict=True) if size]
    variables = read.variables.values()
    covered = polyhedra.set(variables, [f"({' or '.join(options) or 'false'})"])
    return is_subset(polyhedra.set(variables, read.constraints + valid), covered)


def is_dead_after(tree: Tree, path: Body, name: str) -> bool:
    """Whether nothing outside the last node of `path` reads a value of `name` that this node wrote."""
    levels = [tree.body, *map(children, path[:-1])]
    for depth, (body, node) in enumerate(zip(levels, path, strict=True)):
        at = next(position for position, sibling in enumerate(body) if sibling is node)
        around = path[:depth]
        repeats = any(isinstance(outer, Loop | While) for outer in around)
        # Across the branches of an `if`, no statement can rely on the one before it.
        if around and isinstance(around[-1], If):
            groups: list[Body] = [(n,) for n in body if n is not node]
        else:
            groups = [body[at + 1 :], body[:at] if repeats else ()]
        if not all(starts_fresh(tree, around, group, name) for group in groups):
            return False
    return not any(name in mentioned(expr) for node in path for expr in expressions(node))


def can_be_private(tree: Tree, around: Body, loop: Loop, name: str) -> bool:
    """Whether each iteration could have its own copy: no value flows in, between iterations or out."""
    array = tree.arrays.get(name)
    if array is not None and (array.role != "temporary" or any(a.base == name for a in tree.arrays.values())):
        return False
    return starts_fresh(tree, (*around, loop), loop.body, name) and is_dead_after(tree, (*around, loop), name)


def reversed_by_interchange(tree: Tree, around: Body, band: Sequence[Loop]) -> set[str]:
    """What has a dependence that runs forwards in one loop of the nest and backwards in a deeper one."""
    found: set[str] = set()
    nest = (band[0],)
    for depth, outer in enumerate(band):
        for inner in band[depth + 1 :]:
            found |= conflicts(tree, around, nest, nest, [(outer, -1), (inner, 1)], found)
    return found
