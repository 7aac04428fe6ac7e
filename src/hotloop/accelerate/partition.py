"""Splitting a training graph into its forward and its backward pass."""

from collections.abc import Collection
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import GradAOTOutput, InputMutationAOTOutput
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

from hotloop.accelerate.graphs import readers
from hotloop.accelerate.layouts import put_channels_last


def partition(joint: fx.GraphModule, inputs: Any, **options: Any) -> Any:
    """PyTorch's own would recompute values from an input that has since been updated."""
    put_channels_last(joint.graph)
    buffers = _buffers(joint.graph, options.get("static_lifetime_input_indices") or ())
    for changing in (*_updated_inputs(joint.graph), *buffers):
        for node in readers(changing):
            node.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
    return min_cut_rematerialization_partition(joint, inputs, **options)


def _updated_inputs(graph: fx.Graph) -> list[fx.Node]:
    """The graph updates some itself, and returns the new values of the others."""
    copies = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    returned = [
        each.mutated_input
        for each in graph.output_node().meta.get("desc", ())
        if isinstance(each, InputMutationAOTOutput)
    ]
    return [
        node
        for node in graph.find_nodes(op="placeholder")
        if node.meta.get("desc") in returned or any(each.args[0] is node for each in copies)
    ]


def _buffers(graph: fx.Graph, static: Collection[int]) -> list[fx.Node]:
    """A module's tensors that get no gradient. Code after a graph break may update them."""
    results = graph.output_node().meta.get("desc", ())
    trained = [each.grad_of for each in results if isinstance(each, GradAOTOutput)]
    inputs = enumerate(graph.find_nodes(op="placeholder"))
    return [node for n, node in inputs if n in static and node.meta.get("desc") not in trained]
