"""A group of features and a network of one's own. docs/model.md says how to train with them."""

import math

from torch import nn

from hotloop.costmodel.network import PerLoop


def pages(region, hardware):
    """How many of a loop's accesses meet a new page in each iteration."""
    accesses = [access for statement in region.statements for access in statement.accesses]
    far = sum(abs(access.inner_stride) * access.itemsize >= 4096 for access in accesses)
    return {"count": math.log2(1 + far), "share": far / max(len(accesses), 1)}


class Shallow(PerLoop):
    """One hidden layer. Its last layer starts at zero, so that it starts as the plain estimate."""

    def build(self, inputs, outputs):
        self.layers = nn.Sequential(nn.Linear(inputs, self.width), nn.ReLU(), nn.Linear(self.width, outputs))
        nn.init.zeros_(self.layers[-1].weight)
        nn.init.zeros_(self.layers[-1].bias)

    def corrections(self, features):
        return self.layers(features)


FEATURES = {"pages": pages}
NETWORKS = {"shallow": Shallow}
