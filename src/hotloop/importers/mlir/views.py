"""The `memref` ops that show a buffer in another shape. They become index arithmetic, never a copy."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

from iree.compiler import ir

from hotloop.importers.mlir.integers import arithmetic, divide
from hotloop.importers.mlir.memory import is_fixed, load, whole_view
from hotloop.importers.mlir.translator import Handler, Translator
from hotloop.importers.mlir.values import Choice, Memref, Scalar, UnconvertibleError, View, constant
from hotloop.tree.expr import ONE, Load
from hotloop.tree.nodes import Array


def _viewing(make: Callable[..., View]) -> Handler:
    def handler(t: Translator, source: Any, memref: Memref, *rest: Any) -> Memref:
        if isinstance(memref, Choice):
            return Choice(memref.selector, tuple(make(t, source, view, *rest) for view in memref.views))
        return make(t, source, memref, *rest)

    return handler


def _derived(
    base: View, shape: Sequence[Scalar], to_base: Callable[[Sequence[Scalar]], Sequence[Scalar]]
) -> View:
    return View(base.dtype, tuple(shape), lambda index: base.locate(to_base(index)), root=base.root or base)


def _mixed(source: Any, attribute: str, dynamic: Iterator[Scalar]) -> list[Scalar]:
    """A list that is partly an attribute and partly operands."""
    marker = ir.ShapedType.get_dynamic_size()
    return [next(dynamic) if item == marker else constant(item) for item in source.attributes[attribute]]


def _slice(source: Any, operands: Sequence[Scalar]) -> list[list[Scalar]]:
    dynamic = iter(operands)
    return [_mixed(source, f"static_{part}", dynamic) for part in ("offsets", "sizes", "strides")]


def _product(sizes: Sequence[Scalar]) -> Scalar:
    return reduce(lambda a, b: arithmetic("*", a, b), sizes, constant(1))


def _linear(index: Sequence[Scalar], shape: Sequence[Scalar]) -> Scalar:
    flat = constant(0)
    for position, size in zip(index, shape, strict=True):
        flat = arithmetic("+", arithmetic("*", flat, size), position)
    return flat


def _natural(value: Scalar) -> Scalar:
    """A valid index or size is not negative."""
    return Scalar(value.expr, value.dtype, (max(value.span[0], 0), max(value.span[1], 0)))


def _split(flat: Scalar, shape: Sequence[Scalar]) -> list[Scalar]:
    index, flat = [], _natural(flat)
    for size in reversed(shape[1:]):
        index.append(divide("%", flat, _natural(size)))
        flat = divide("/", flat, _natural(size))
    return [flat, *reversed(index)] if shape else []


def _reshaped(t: Translator, base: View, shape: Sequence[Scalar]) -> View:
    """The same elements in the same order. An alias saves a division in every access."""
    name = base.whole
    fixed = all(is_fixed(t, size) for size in shape)
    if name and shape and fixed and t.private is None and t.arrays[name].role != "constant":
        owner = t.arrays[name].base or name
        alias = t.declare("view", Array(base.dtype, tuple(size.expr for size in shape), "alias", base=owner))
        view = whole_view(t, alias, shape)
        return View(view.dtype, view.shape, view.locate, view.whole, base.root or base)
    return _derived(base, shape, lambda index: _split(_linear(index, shape), base.shape))


def _subview(_: Translator, source: Any, base: View, *operands: Scalar) -> View:
    offsets, sizes, strides = _slice(source, operands)
    # The result may drop dimensions of size 1. Which ones does not matter, as their index is always 0.
    wanted, kept = source.results[0].type.shape, list[int]()
    for axis, size in enumerate(source.attributes["static_sizes"]):
        if len(kept) < len(wanted) and size == wanted[len(kept)]:
            kept.append(axis)

    def to_base(index: Sequence[Scalar]) -> list[Scalar]:
        position = list(offsets)
        for axis, step in zip(kept, index, strict=True):
            position[axis] = arithmetic("+", offsets[axis], arithmetic("*", step, strides[axis]))
        return position

    return _derived(base, [sizes[axis] for axis in kept], to_base)


def _groups(source: Any) -> list[list[int]]:
    return [[axis.value for axis in group] for group in source.attributes["reassociation"]]


def _expand(_: Translator, source: Any, base: View, *sizes: Scalar) -> View:
    shape, groups = _mixed(source, "static_output_shape", iter(sizes)), _groups(source)
    return _derived(
        base, shape, lambda index: [_linear([index[d] for d in g], [shape[d] for d in g]) for g in groups]
    )


def _collapse(t: Translator, source: Any, base: View) -> View:
    parts = [[base.shape[axis] for axis in group] for group in _groups(source)]
    shape = [_product(sizes) for sizes in parts]
    if not parts:
        return _derived(base, (), lambda _: [constant(0)] * len(base.shape))
    if base.whole and any(sum(size.expr != ONE for size in sizes) > 1 for sizes in parts):
        return _reshaped(t, base, shape)

    def to_base(index: Sequence[Scalar]) -> list[Scalar]:
        result: list[Scalar] = []
        for flat, sizes in zip(index, parts, strict=True):
            long = iter(_split(flat, [size for size in sizes if size.expr != ONE]))
            result += [constant(0) if size.expr == ONE else next(long) for size in sizes]
        return result

    return _derived(base, shape, to_base)


def _reshape(t: Translator, source: Any, base: View, sizes: Memref) -> View:
    kind = source.results[0].type
    if not isinstance(kind, ir.MemRefType):
        raise UnconvertibleError("the result has no rank")
    shape = [
        t.bind(load(t, sizes, [constant(axis)])) if kind.is_dynamic_dim(axis) else constant(size)
        for axis, size in enumerate(kind.shape)
    ]
    return _reshaped(t, base, [Scalar(size.expr, "int64", size.known) for size in shape])


def _reinterpret(t: Translator, source: Any, base: View, *operands: Scalar) -> View:
    (offset,), sizes, strides = _slice(source, operands)
    root = base.root or base
    if root.shape and not root.whole:
        raise UnconvertibleError("the buffer behind it is not known to be dense")
    flat = root if len(root.shape) == 1 else _reshaped(t, root, [_product(root.shape)])

    def locate(index: Sequence[Scalar]) -> Load:
        steps = (arithmetic("*", position, stride) for position, stride in zip(index, strides, strict=True))
        return flat.locate([reduce(lambda a, b: arithmetic("+", a, b), steps, offset)])

    return View(base.dtype, tuple(sizes), locate, root=root)


def _transpose(_: Translator, source: Any, base: View) -> View:
    order = [ir.AffineDimExpr(axis).position for axis in source.attributes["permutation"].value.results]
    shape = [base.shape[axis] for axis in order]
    return _derived(base, shape, lambda index: [index[order.index(axis)] for axis in range(len(order))])


HANDLERS: dict[str, Handler] = {
    "memref.subview": _viewing(_subview),
    "memref.expand_shape": _viewing(_expand),
    "memref.collapse_shape": _viewing(_collapse),
    "memref.reshape": _viewing(_reshape),
    "memref.reinterpret_cast": _viewing(_reinterpret),
    "memref.transpose": _viewing(_transpose),
    **dict.fromkeys(
        ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment", "memref.distinct_objects"),
        lambda t, o, *memrefs: memrefs,
    ),
}
