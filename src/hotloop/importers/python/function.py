"""Imports one call of a function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from hotloop.importers.python import creation, rearranging  # noqa: F401  They fill the registry.
from hotloop.importers.python.builder import Builder
from hotloop.importers.python.entry import Entry
from hotloop.importers.python.forwarding import tidied
from hotloop.importers.python.frames import Raised
from hotloop.importers.python.interpreter import Interpreter
from hotloop.importers.python.outside import Caller
from hotloop.importers.python.results import Results
from hotloop.importers.python.sizes import product
from hotloop.importers.python.ties import with_ordered_ties
from hotloop.importers.python.values import NotWorthCompiling, Outside, Unsupported
from hotloop.tree.affine import add, bound, simplify
from hotloop.tree.expr import ZERO, Expr, Name
from hotloop.tree.nodes import Tree
from hotloop.tree.verify import verify
from hotloop.tree.walk import bind, storage, written


@dataclass(frozen=True)
class Guards:
    lines: list[str]
    """Python that returns `MISS` unless a call is like the example."""
    pins: list[str]


@dataclass(frozen=True)
class Refusal:
    guards: Guards
    error: Unsupported


@dataclass(frozen=True)
class Imported:
    guards: Guards
    tree: Tree
    untidied: Tree
    """With a statement for each temporary, on its own source line."""
    values: dict[str, str]
    """The launcher's variable for each array and symbol that the kernel may take."""
    before: list[str]
    after: list[str]
    errors: list[str]
    """The exceptions for the kernel's messages 1, 2, ..."""
    changed: list[str]
    """The caller's arrays that it writes."""
    results: list[str]
    unset: list[str]
    """The results of which it may leave a part without values."""
    sizes: dict[str, int]
    """The example's."""
    extents: list[str]
    """Those of `sizes` that are the length of an axis."""
    estimates: dict[str, Expr]
    has_while: bool
    size: str
    """The Python that counts the elements of a call's arrays."""


def import_call(
    function: Callable, args: tuple, kwargs: dict[str, Any], fixes_constants: bool = True
) -> Imported | Refusal:
    """With `fixes_constants`, the kernel is only for today's values of global integers."""
    b = Builder(Entry(function, args, kwargs))
    try:
        return _imported(b, Interpreter(b, Caller(b, fixes_constants)), function)
    except Raised:
        return Refusal(_guards(b), NotWorthCompiling("it raises an exception on every path"))
    except Unsupported as error:
        return Refusal(_guards(b), error)


def _guards(b: Builder) -> Guards:
    checks = b.sizes.guards()
    return Guards(
        [*b.entry.lines, *[f"if not ({' and '.join(checks)}): return MISS"] * bool(checks)], b.entry.pins
    )


def _imported(b: Builder, interpreter: Interpreter, function: Any) -> Imported:
    caller, code = interpreter.caller, function.__code__
    own = caller.fetch("f", "f")
    stems = (*code.co_varnames[: code.co_argcount], *["arg"] * len(b.entry.value("args")))
    args = [caller.fetch(name, stem) for name, stem in zip(b.entry.unpack("args"), stems, strict=False)]
    value = interpreter.call(
        own, args, caller.mapping(Outside(b.entry.value("kwargs"), "kwargs")), is_outermost=True
    )
    results, replaced = Results(b, value), b.sizes.replaced

    def current(sizes: tuple[Expr, ...] | None) -> Any:
        return sizes and tuple(simplify(bound(size, replaced)) for size in sizes)

    arrays = {
        name: replace(each, shape=current(each.shape), strides=current(each.strides))
        for name, each in b.arrays.items()
    }
    untidied = Tree(
        b.fresh(code.co_name), arrays, b.symbols, bind(tuple(b.top), replaced), loop_names=b.loop_names
    )
    verify(tree := with_ordered_ties(tidied(untidied, b.definitions)))
    stores = {storage(tree, name) for name in written(tree.body)}
    changed = [name for name in b.passed if name in stores and name not in results.allocated]
    if changed and b.vague_errors:
        error = Unsupported(
            "the data decides whether Python has to take over, and the function changes its arguments"
        )
        error.span, error.line = b.vague_errors[0]
        raise error
    sizes = {name: b.sizes.example(Name(name)) for name in b.sizes.fixed if name not in replaced}
    estimates = {
        name: b.sizes.extreme(size, True) for name, size in b.estimates.items() if name in tree.symbols
    }
    return Imported(
        guards=_guards(b),
        tree=tree,
        untidied=untidied,
        values={name: text for name, text in b.passed.items() if name in tree.arrays or name in tree.symbols},
        before=results.before,
        after=results.after,
        errors=b.errors,
        changed=changed,
        results=results.allocated,
        unset=[name for name in results.allocated if name in b.unset],
        sizes=sizes,
        extents=[name for name in sizes if name in b.sizes.extents],
        estimates={name: size for name, size in estimates.items() if size is not None},
        size=b.sizes.text(
            reduce(add, [ZERO, *(product(arrays[name].shape) for name in b.passed if name in arrays)])
        ),
        has_while=interpreter.loops.has_while,
    )
