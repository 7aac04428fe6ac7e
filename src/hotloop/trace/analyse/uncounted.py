"""Which operators do work that their nodes' FLOPs and bytes leave out."""

import re
from functools import lru_cache

from hotloop.trace.convert.costs import has_formula, is_product
from hotloop.trace.et.graph import Node
from hotloop.trace.et.operators import Operator

_HEAVY = re.compile(
    r"aten::(\w*(mm(?![a-z])|matmul|convolution|_attention|rnn(?!_flatten)|[cp]dist)\w*|_fft_\w+|"
    r"_?linalg_(cholesky|eig|householder|ldl|lstsq|lu|matrix_exp|qr|solve|svd)\w*|"
    r"(cholesky|triangular)_(solve|inverse))"
)
"""Unless it calls a product that is counted, such an op does most of its operator's work itself."""
_FREE = re.compile(
    r"(_?c10d\w*|nccl|gloo|profiler|prim)::.*|record_param_comms|aten::_*("
    r"(new_)?empty\w*|(unsafe_)?(view|split|chunk)(_as\w*|_with_sizes)?|tensor_split|reshape\w*|as_strided|"
    r"expand(_as)?|broadcast_(to|tensors)|(un)?squeeze|(un)?flatten\w*|t|numpy_T|m[TH]|transpose|permute|"
    r"movedim|swap(axes|dims)|select|slice|narrow|unbind|unfold|diagonal|real|imag|alias|detach|lift_fresh|"
    r"to|type_as|contiguous|(feature_)?dropout|resize|set|resolve_\w+|conj|item|local_scalar_dense|"
    r"is_\w+|has_\w+|result_type|size|stride|sym_\w+|record_stream)_?"
)
"""These compute and move nothing, other than through the ops that they call."""


def is_uncounted(operator: Operator) -> bool:
    """A small part without a formula, such as the check of a mask, does not make the rest unknown."""
    nodes = operator.nodes
    if not any("num_ops" in node.attrs for node in nodes):
        return not all(map(_is_accounted_for, nodes))
    if not any(_may_be_heavy(node.name) for node in nodes if node.on_host or node is nodes[0]):
        return False
    lines: dict[int, list[Node]] = {}
    for node in nodes:
        lines[node.id] = [node, *(lines[node.ctrl_deps[0]] if lines else ())]
    counted, with_product = set[int](), set[int]()
    for node in (node for node in nodes if "num_ops" in node.attrs):
        # An op's cost is on its longest kernel, if it has one.
        line = lines[node.id]
        owner = node if node.on_host else next((n for n in line[::-1] if _could_own(n, node)), node)
        counted.add(owner.id)
        if is_product(owner.name):
            with_product.update(each.id for each in line)
    return any(
        _is_heavy(line)
        for line in lines.values()
        if line[0].id not in with_product and counted.isdisjoint(each.id for each in line)
    )


@lru_cache(maxsize=4096)
def _may_be_heavy(name: str) -> bool:
    """Most operators have no such op, and are judged quickly."""
    return (
        is_product(name) or bool(_HEAVY.fullmatch(name)) or ("::" in name and not name.startswith("aten::"))
    )


@lru_cache(maxsize=4096)
def _is_free(name: str) -> bool:
    return bool(_FREE.fullmatch(name))


def _could_own(op: Node, kernel: Node) -> bool:
    return has_formula(op.name) and bool(kernel.attrs["num_ops"] or not is_product(op.name))


def _is_heavy(line: list[Node]) -> bool:
    """Of a node, followed by the ops around it. Another library's kernels may do anything."""
    node, *around = line
    if node.attrs.get("role") == "kernel" and around:
        return "::" in around[0].name and not around[0].name.startswith("aten::")
    return is_product(node.name) or bool(_HEAVY.fullmatch(node.name))


def _is_accounted_for(node: Node) -> bool:
    role = node.attrs.get("role")
    if role in ("copy", "memset"):
        return "tensor_size" in node.attrs
    is_label = role == "inner" and "::" not in node.name
    return role == "gap" or is_label or _is_free(node.name)
