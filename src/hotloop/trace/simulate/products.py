"""The matrix products of a trace, and the work that tensor parallelism splits around them."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from hotloop.trace.et.context import BACKWARD, FORWARD, OPTIMISER, Context
from hotloop.trace.et.graph import Node, Type, is_autograd
from hotloop.trace.et.steps import step_number
from hotloop.trace.et.values import shaped

_LEFT_AT = {"aten::mm": 0, "aten::addmm": 1, "aten::_addmm_activation": 1, "aten::_scaled_mm": 0}


class Product(NamedTuple):
    at: Context
    rows: int
    depth: int
    columns: int
    itemsize: int

    def fills(self, size: int) -> bool:
        """Whether its result has so many bytes."""
        return self.rows * self.columns * self.itemsize == size


def product_of(each: Context) -> Product | None:
    if each.operator is None or (first := _LEFT_AT.get(each.node.name)) is None:
        return None
    try:
        (left,), (right,) = shaped(each.node.inputs)[first : first + 2]
        rows, depth = left.shape
        return Product(each, rows, depth, right.shape[1], left.itemsize)
    except (ValueError, IndexError, TypeError):
        return None


class Split(NamedTuple):
    """The shares of a node's FLOPs and bytes that more ranks would divide among them."""

    flops: float
    bytes: float


def tensor_splits(own: list[Context], sums: Mapping[Node, Product]) -> dict[Node, Split]:
    """As in Megatron-LM, a region begins with products whose columns are split, and ends with one whose
    depth is. Its backward pass and the updates of its weights are split too."""
    regions: dict[Context, Product] = {}
    weights: set[tuple[int, ...]] = set()
    for last, inside in _regions(own, sums):
        regions |= dict.fromkeys(inside, last)
        for product in filter(None, map(product_of, inside)):
            weights |= {(product.depth, product.columns), (product.columns, product.depth)}
            weights |= {(product.columns,)} - {(last.columns,)}
    # Sequence parallelism splits the activations between the regions too.
    splits_all = any(node.transfer == "reduce_scatter" for node in sums)
    splits: dict[Node, Split] = {}
    for each in (each for each in own if each.operator and each.node.type == Type.COMPUTE):
        assert each.operator
        if region := regions.get(each) or (each.origin and regions.get(each.origin)):
            # One operand of each product is the whole activation.
            whole = region.rows * region.columns * region.itemsize * _is_in_product(each)
            splits[each.node] = Split(
                1, max(1 - whole / (each.node.attrs.get("tensor_size") or whole or 1), 0)
            )
        elif each.phase == OPTIMISER or (each.phase == BACKWARD and not each.origin):
            splits[each.node] = Split(share := _share_of(each.operator.node, weights), share)
        elif splits_all and each.phase in (FORWARD, BACKWARD):
            splits[each.node] = Split(1, 1)
    return splits


def _regions(own: list[Context], sums: Mapping[Node, Product]) -> Iterator[tuple[Product, list[Context]]]:
    lasts, begin = {product.at: product for product in sums.values()}, 0
    places = {each: n for n, each in enumerate(own)}
    for n, each in enumerate(own):
        if step_number(each.node) is not None or is_autograd(each.node.name) or each.phase == OPTIMISER:
            begin = n + 1
        elif last := lasts.get(each):
            first = _first_of(last, list(filter(None, map(product_of, own[begin:n]))))
            while first.parent and (
                first.parent.operator or first.parent.node.name.startswith(("aten::", "Python"))
            ):
                first = first.parent
            end = n + 1
            while end < len(own) and own[end].operator is each.operator:
                end += 1
            yield last, own[places[first] : end]
            begin = end


def _first_of(last: Product, earlier: list[Product]) -> Context:
    """The products that feed it take the whole activation. Together they are at most three times as wide as
    it is deep, as queries, keys and values are."""
    first, width = last, 0
    for product in reversed(earlier):
        width += product.columns
        is_whole = product.columns == last.columns != last.depth and first is not last
        if product.depth != last.columns or width > 3 * last.depth or is_whole:
            break
        first = product
    return first.at


def _is_in_product(each: Context | None) -> bool:
    while each and each.operator and each.node.name not in _LEFT_AT:
        each = each.parent
    return bool(each and each.operator)


def _share_of(node: Node, shapes: Collection[tuple[int, ...]]) -> float:
    tensors = next(iter(shaped(node.inputs)), ())
    total = sum(each.elements for each in tensors)
    return sum(each.elements for each in tensors if each.shape in shapes) / total if total else 0.0
