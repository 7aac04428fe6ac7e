"""Images with their channels last, against PyTorch."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from hotloop.bench.frontends.choose import choose_frontend
from hotloop.importers.mlir.tensors import to_linalg
from hotloop.measure.call import call
from hotloop.measure.mlir import built, by_name, to_program
from hotloop.runtime.layout import result_names


class Network(nn.Module):
    """Every axis of the middle has one length, so a wrong permutation has the right shape."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(3, 8, (3, 5), (2, 1), (1, 2))
        self.shared = nn.Conv2d(8, 8, 3, padding=2, dilation=2)
        self.depthwise, self.grouped = (nn.Conv2d(8, 8, 3, padding=1, groups=n) for n in (8, 2))
        self.last = nn.Conv2d(8, 9, 1, bias=False)

    def forward(self, image):
        x = self.first(image).relu()
        y = self.shared(self.shared(x).transpose(1, 3)) + self.depthwise(x) * x.mean((2, 3), True)
        y = y + torch.arange(8) + self.grouped(x).softmax(1)
        z = self.last(functional.pad(y, (1, 0, 0, 3)))
        return functional.max_pool2d(z, 2).flatten(1), y.argmax(1), self.shared(y), self.last.weight * 2


@pytest.mark.slow
def test_results_keep_their_values_and_their_layout():
    torch.manual_seed(0)
    model, image = Network().eval(), torch.randn(2, 3, 16, 8)
    linalg, weights = to_linalg(choose_frontend(model, (image,))[1].export(), "model", layouts=True)
    assert "tensor<2x11x9x9xf32>" in linalg and (3, 3, 5, 8) in [each.shape for each in weights]
    program = to_program(linalg, "model", arrays := [image.numpy(), *weights])
    after = call(built(program.sdfg, "model"), by_name(arrays), program.symbols)
    for name, wanted in zip(result_names(after), model(image), strict=True):
        np.testing.assert_allclose(after[name], wanted.detach(), atol=1e-5)
