"""The library nodes inside an SDFG that the tree keeps whole."""

from typing import Any

from dace import SDFG, ReductionType, nodes
from dace.frontend.operations import detect_reduction_type
from dace.libraries.standard import Reduce

_BLAS_TYPES = ("float32", "float64", "complex64", "complex128")


def choose_libraries(sdfg: Any, implementation: str | None) -> None:
    """Gives `implementation` to every node that has it and whose operands are of one floating type.

    Sums go to OpenMP, since DaCe's default adds each term atomically.
    """
    waiting = _library_nodes(sdfg) if implementation else []
    while waiting:
        node, state = waiting.pop()
        if _only_dispatches(node):
            known = {id(each) for each, _ in _library_nodes(state)}
            node.expand(state, "specialize")
            waiting += [found for found in _library_nodes(state) if id(found[0]) not in known]
        elif isinstance(node, Reduce) and detect_reduction_type(node.wcr) == ReductionType.Sum:
            node.implementation = "OpenMP"
        elif implementation in node.implementations:
            edges = (edge for edge in state.all_edges(node) if edge.data.data)
            types = {state.sdfg.arrays[edge.data.data].dtype.as_numpy_dtype().name for edge in edges}
            if len(types) == 1 and types <= set(_BLAS_TYPES):
                node.implementation = implementation


def holds_libraries(node: Any) -> bool:
    """Whether `choose_libraries` has anything to choose in an SDFG, a nested one or an Einsum."""
    if isinstance(node, nodes.LibraryNode):
        return _only_dispatches(node)
    graph = node.sdfg if isinstance(node, nodes.NestedSDFG) else node
    return isinstance(graph, SDFG) and bool(_library_nodes(graph))


def _only_dispatches(node: Any) -> bool:
    """A MatMul or an Einsum only decides which routines it stands for."""
    return list(node.implementations) == ["specialize"]


def _library_nodes(graph: Any) -> list[tuple[Any, Any]]:
    return [
        (node, state) for node, state in graph.all_nodes_recursive() if isinstance(node, nodes.LibraryNode)
    ]
