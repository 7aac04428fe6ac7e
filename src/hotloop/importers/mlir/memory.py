"""The `memref` ops that make, read and write buffers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from iree.compiler import ir

from hotloop.importers.mlir.scalars import binary
from hotloop.importers.mlir.translator import Handler, Translator
from hotloop.importers.mlir.values import Choice, Memref, Scalar, UnconvertibleError, View, constant, dtype_of
from hotloop.tree.affine import simplify
from hotloop.tree.expr import ONE, ZERO, Const, Expr, Load, Name, Op, loads, names, op, subexpressions
from hotloop.tree.nodes import Array, Assign, Body, If, Loop

ATOMIC_KINDS = (
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxsi", "maxui",
    "minimumf", "minnumf", "minsi", "minui", "mulf", "muli", "ori", "xori",
)  # fmt: skip
"""The arith op for each value of arith's AtomicRMWKind."""

ATOMIC_OPERATORS = {"addf": "+", "addi": "+", "mulf": "*", "muli": "*", "andi": "&", "ori": "|", "xori": "^",
                    "maxsi": "max", "minsi": "min"}  # fmt: skip
MAX_BOUNDED_EXTENT = 2**24


def whole_view(t: Translator, name: str, shape: Sequence[Scalar]) -> View:
    """An array as a memref. One of rank 0 is a scalar or has one element."""
    array = t.arrays[name]

    def locate(index: Sequence[Scalar]) -> Load:
        parts = [simplify(part.expr) for part in index]
        if any(map(loads, parts)):
            # DaCe turns such a subscript into an address with SymPy, whose division is not an integer one.
            parts = [t.fix(part, "int64") if _divides(part) else part for part in parts]
        return Load(name, tuple(parts) or (ZERO,) * len(array.shape))

    exact = tuple(size.expr for size in shape) == array.shape
    return View(array.dtype, tuple(shape), locate, whole=name if exact else None)


def _divides(expr: Expr) -> bool:
    return any(isinstance(part, Op) and part.op in ("/", "%") for part in subexpressions(expr))


def is_fixed(t: Translator, size: Scalar) -> bool:
    """Whether the size is known when the program is called."""
    return not loads(size.expr) and names(size.expr) <= set(t.symbols)


def allocate(t: Translator, dtype: str, shape: Sequence[Scalar]) -> View:
    """A size that changes while the program runs is replaced by its upper bound."""
    if any(not is_fixed(t, size) and size.span[1] > MAX_BOUNDED_EXTENT for size in shape):
        raise UnconvertibleError("a size depends on data or on a loop, and has no known upper bound")
    extents = tuple(size.expr if is_fixed(t, size) else Const(max(size.span[1], 1)) for size in shape)
    # DaCe has no empty arrays.
    extents = tuple(ONE if extent == ZERO else extent for extent in extents)
    return whole_view(t, t.declare("tmp", Array(dtype, extents)), shape)


def allocate_result(t: Translator, name: str, dtype: str, shape: Sequence[Scalar]) -> View:
    if not all(is_fixed(t, size) for size in shape):
        raise UnconvertibleError("the size of a result depends on data")
    t.arrays[name] = Array(dtype, tuple(size.expr for size in shape) or (ONE,), "argument")
    return whole_view(t, name, shape)


def _alloc(t: Translator, source: Any, *sizes: Scalar) -> View:
    kind, dynamic = source.results[0].type, iter(sizes)
    shape = [next(dynamic) if kind.is_dynamic_dim(d) else constant(size) for d, size in enumerate(kind.shape)]
    if source.results[0] in t.results:
        return allocate_result(t, t.results[source.results[0]], dtype_of(kind), shape)
    view = allocate(t, dtype_of(kind), shape)
    return view if is_dense(kind) else replace(view, whole=None)


def is_dense(kind: Any) -> bool:
    return bool(kind.layout == ir.MemRefType.get(kind.shape, kind.element_type).layout)


def dispatch(t: Translator, memref: Memref, action: Callable[[View], object]) -> None:
    """Translates `action` for each view that the memref may be, under the test for that view."""
    if isinstance(memref, View):
        action(memref)
        return
    chain: Body = ()
    for position, view in reversed(list(enumerate(memref.views))):
        with t.nested() as body:
            action(view)
        test = op("==", memref.selector, Const(position))
        chain = (If(test, tuple(body), chain),) if position < len(memref.views) - 1 else tuple(body)
    t.body.extend(chain)


def inspect(t: Translator, memref: Memref, read: Callable[[View], Scalar]) -> Scalar:
    """Something about the view that the memref is."""
    options = [read(view) for view in ([memref] if isinstance(memref, View) else memref.views)]
    if all(option == options[0] for option in options):
        return options[0]
    result = t.variable(options[0].dtype)
    dispatch(t, memref, lambda view: t.body.append(Assign(result, read(view).expr)))
    return Scalar(result, options[0].dtype)


def load(t: Translator, memref: Memref, index: Sequence[Scalar]) -> Scalar:
    if isinstance(memref, View):
        return Scalar(memref.locate(index), memref.dtype)
    result = t.variable(memref.views[0].dtype)
    dispatch(t, memref, lambda view: t.body.append(Assign(result, view.locate(index))))
    return Scalar(result, memref.views[0].dtype)


def store(t: Translator, memref: Memref, index: Sequence[Scalar], value: Expr) -> None:
    dispatch(t, memref, lambda view: t.body.append(Assign(view.locate(index), value)))


def fill(t: Translator, target: View, element: Callable[[Sequence[Scalar]], Expr]) -> None:
    """A parallel nest that stores to every element."""
    variables = [t.fresh("i") for _ in target.shape]
    index = [Scalar(Name(v), "int64", (0, n.span[1])) for v, n in zip(variables, target.shape, strict=True)]
    private: list[str] = []
    with t.nested(private if variables else None) as statements:
        value = element(index)
        store(t, target, index, value)
    body = tuple(statements)
    for variable, size in reversed(list(zip(variables, target.shape, strict=True))):
        body, private = (Loop(variable, ZERO, size.expr, body, parallel=True, private=tuple(private)),), []
    t.body.extend(body)


def copy(t: Translator, source: Memref, target: Memref) -> None:
    def between(start: View, end: View) -> None:
        if start is not end:
            fill(t, end, start.locate)

    dispatch(t, source, lambda start: dispatch(t, target, lambda end: between(start, end)))


def _dim(t: Translator, _: Any, memref: Memref, axis: Scalar) -> Scalar:
    def size(view: View) -> Scalar:
        if isinstance(axis.expr, Const) and 0 <= axis.span[0] < len(view.shape):
            return view.shape[axis.span[0]]
        expr: Expr = ZERO
        for position, extent in enumerate(view.shape):
            expr = op("if", op("==", axis.expr, Const(position)), extent.expr, expr)
        return Scalar(op("int64", expr), "int64")

    return inspect(t, memref, size)


def _atomic(t: Translator, source: Any, value: Scalar, memref: Memref, *index: Scalar) -> Scalar:
    kind = ATOMIC_KINDS[source.attributes["kind"].value]
    if t.private is None:
        old = t.bind(load(t, memref, index))
        store(t, memref, index, (value if kind == "assign" else binary(kind, old, value)).expr)
        return old
    if kind not in ATOMIC_OPERATORS or value.dtype == "bool" or any(True for _ in source.results[0].uses):
        raise UnconvertibleError(
            f"in a parallel loop, its result must be unused and its kind one of {', '.join(ATOMIC_OPERATORS)}"
        )

    def update(view: View) -> None:
        target = view.locate(index)
        t.body.append(Assign(target, op(ATOMIC_OPERATORS[kind], target, value.expr), atomic=True))

    dispatch(t, memref, update)
    return constant(0, value.dtype)


def options(memref: Memref) -> tuple[View, ...]:
    return memref.views if isinstance(memref, Choice) else (memref,)


HANDLERS: dict[str, Handler] = {
    "memref.alloc": _alloc,
    "memref.alloca": _alloc,
    "memref.load": lambda t, o, memref, *index: load(t, memref, index),
    "memref.store": lambda t, o, value, memref, *index: store(t, memref, index, value.expr),
    "memref.copy": lambda t, o, source, target: copy(t, source, target),
    "memref.dim": _dim,
    "memref.rank": lambda t, o, memref: constant(len(options(memref)[0].shape)),
    "memref.atomic_rmw": _atomic,
    # DaCe frees its own temporaries, and the rest are hints.
    **dict.fromkeys(("memref.dealloc", "memref.prefetch", "affine.prefetch"), lambda *_: None),
}
