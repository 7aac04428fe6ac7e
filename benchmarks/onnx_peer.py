"""A PyTorch model, or a decoder with its cache, as a function that runs under ONNX Runtime."""

import tempfile

import numpy as np
import onnxruntime
import torch
from transformers import DynamicCache

from hotloop.bench.frontends.pytorch.flat import Flat
from hotloop.bench.networks.step import tensors_in


def _function(module, example, **settings):
    """From arrays to arrays."""
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(module.eval(), example, path := f"{folder}/model.onnx", verbose=False, **settings)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Its idle threads would otherwise slow down the next contender's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def forward(model, inputs):
    given = tuple(tensors_in(inputs))
    function, arrays = _function(Flat(model, inputs), given), [each.numpy() for each in given]
    return lambda: list(map(torch.from_numpy, function(*arrays)))


class _Step(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, words, cache):
        known = DynamicCache(zip(cache[::2], cache[1::2], strict=True))
        reply = self.model(input_ids=words, past_key_values=known, use_cache=True)
        return reply.logits, *(x for each in reply.past_key_values.layers for x in (each.keys, each.values))


def generate(model, parts):
    """The last logits for each of the parts, which follow each other."""
    layers = model(input_ids=parts[0][:, :3], use_cache=True).past_key_values.layers
    cache = [x.contiguous() for each in layers for x in (each.keys, each.values)]
    shapes = {1: torch.export.Dim("new")}, [{2: torch.export.Dim("old")}] * len(cache)
    step = _function(_Step(model), (parts[0].contiguous(), cache), dynamic_shapes=shapes)
    words, empty = [np.ascontiguousarray(each) for each in parts], [x[:, :, :0].numpy() for x in cache]

    def run():
        cache, results = empty, []
        for each in words:
            logits, *cache = step(each, *cache)
            results.append(torch.from_numpy(logits[:, -1]))
        return results

    return run
