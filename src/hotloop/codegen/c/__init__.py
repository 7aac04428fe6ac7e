"""From the loop tree to C for GCC and clang."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from hotloop.codegen.arithmetic import spelled_out
from hotloop.codegen.c.calls import Lowering
from hotloop.codegen.c.early_loads import with_early_loads
from hotloop.codegen.c.frames import Frame, Function
from hotloop.codegen.c.functions import Writer
from hotloop.codegen.c.helpers import HEAD, Helpers
from hotloop.codegen.c.style import PLAIN, Style
from hotloop.codegen.simd import vectorized
from hotloop.runtime.compiler import vector_bytes
from hotloop.support.cache import key
from hotloop.tree.affine import bound, simplify
from hotloop.tree.expr import Const, Expr, UnsupportedError
from hotloop.tree.nodes import Array, Call, Loop, Tree, While
from hotloop.tree.pruning import prune
from hotloop.tree.routines import Outside
from hotloop.tree.walk import bind, needs, shape_names, walk, written


@dataclass(frozen=True)
class Version:
    """The statements of a function that takes `parameters(tree)`, and returns a message or a null pointer."""

    body: str
    helpers: Helpers
    callees: tuple[Function, ...]
    nests: tuple[str, ...]
    """A hash of the code of each top-level statement."""


def obstacle(tree: Tree) -> str | None:
    """Why only DaCe can generate code for the tree, if that is so."""
    if outside := [n for n, _ in walk(tree.body) if isinstance(n, Call) and isinstance(n.routine, Outside)]:
        return f"it holds code that only DaCe can generate ({outside[0].kind})"
    if any(array.persistent for array in tree.arrays.values()):
        return "it keeps arrays from one call to the next"
    if any(array.base and tree.arrays[array.base].dtype != array.dtype for array in tree.arrays.values()):
        return "it reads an array as another type"
    return "it holds C++ of its own" if tree.code else None


def parameters(tree: Tree) -> list[str]:
    """The arguments in their order, then the results, and then the sizes in alphabetical order."""
    arrays = sorted(
        (name for name, array in tree.arrays.items() if array.role == "argument"), key=lambda n: (len(n), n)
    )
    wanted = needs(tree, tree.body) | shape_names(tree, arrays) | dict(tree.specialized).keys()
    symbols = (wanted & set(tree.symbols)) - (written(tree.body) - set(tree.free))
    given = [name for name in tree.arguments if name in arrays or name in symbols]
    return list(dict.fromkeys((*given, *arrays, *sorted(symbols))))


def write_version(
    tree: Tree,
    given: Sequence[str],
    spare: Callable[[], str],
    *,
    sizes: Mapping[str, int] | None = None,
    overlapping: bool = False,
    style: Style = PLAIN,
    naming: Callable[[], str] | None = None,
) -> Version:
    """Raises UnsupportedError where there is an `obstacle`.

    `sizes` become constants. An `overlapping` version runs each statement as it is written, on one thread.
    """
    if reason := obstacle(tree):
        raise UnsupportedError(reason)
    tree = tree if overlapping else spelled_out(tree)
    lowering = Lowering(tree, overlapping)
    groups = [lowering.body((node,)) for node in tree.body]
    values: dict[str, Expr] = {name: Const(value) for name, value in (sizes or {}).items()}
    tree = replace(tree, arrays={name: _at(array, values) for name, array in lowering.arrays.items()})
    groups = [prune(bind(group, values) if values else group, {}) for group in groups]
    if not overlapping:
        tree, pieces = vectorized(replace(tree, body=sum(groups, ())), vector_bytes(style.widest))
        each = iter(pieces)
        groups = [sum(islice(each, len(group)), ()) for group in groups]
        tree, groups = with_early_loads(tree, groups)
    tree = replace(tree, body=tuple(node for group in groups for node in group))

    writer = Writer(tree, frame := Frame(set(given)), overlapping, naming)
    writer.spare, writer.style, nests = spare, style, []
    pending = {*tree.symbols, *(n for n, array in tree.arrays.items() if array.role != "alias")} - set(given)
    last = {name: position for position, group in enumerate(groups) for name in sorted(needs(tree, group))}
    for position, (before, inside) in enumerate(writer.placement.place(groups, pending, is_top=True)):
        for name in before:
            writer.declare(name)
        group, first = groups[position], len(frame.lines)
        is_shared = len(group) == 1 and isinstance(group[0], Loop) and group[0].parallel and not overlapping
        if not is_shared and any(isinstance(node, Loop | While) for node, _ in walk(group)):
            writer.outline(group, inside, threaded=False)
        else:
            writer.body(group, inside)
        nests.append(key(frame.lines[first:]))
        writer.finish([name for name in last if last[name] == position])
        if style.after:
            writer.line(style.after(position))
    writer.line("return 0;")
    return Version("\n".join(frame.lines), frame.helpers, tuple(frame.callees), tuple(nests))


def _at(array: Array, values: Mapping[str, Expr]) -> Array:
    if array.layout.isdisjoint(values):
        return array
    shape, strides = (
        tuple(simplify(bound(n, values)) for n in part or ()) for part in (array.shape, array.strides)
    )
    return replace(array, shape=shape, strides=strides or None)


def reachable(functions: Sequence[Function]) -> list[Function]:
    """These and all that they call, each once and after its callees."""

    def visit(some: Sequence[Function]) -> Iterator[Function]:
        for function in some:
            yield from visit(function.callees)
            yield function

    return list({function.name: function for function in visit(functions)}.values())


def preamble(*users: Function | Version) -> str:
    """The top of a file that holds this code."""
    helpers = {name: text for user in users for name, text in user.helpers.items()}
    return "\n".join([HEAD, *(text + "\n" * ("\n" in text) for text in helpers.values()), ""])
