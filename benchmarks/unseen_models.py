"""Held-out float32 models from three fields, with random weights."""

import math

import torch
import torch.nn.functional as F
from torch import nn

MODELS = ("schnet", "ecapa_tdnn", "nafnet")


def _as_if_trained(model):
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, (nn.BatchNorm1d, nn.LayerNorm, ChannelNorm)):
                module.weight.uniform_(0.6, 1.4)
                module.bias.normal_(0.0, 0.1)
            if isinstance(module, nn.BatchNorm1d):
                module.running_mean.normal_(0.1, 0.1)
                module.running_var.uniform_(0.3, 1.2)
    return model.eval()


class ShiftedSoftplus(nn.Module):
    """A softplus moved down so that it passes through the origin."""

    def forward(self, x):
        """Apply the activation."""
        return F.softplus(x) - math.log(2.0)


class Interaction(nn.Module):
    """One round of messages between atoms, filtered by their distances."""

    def __init__(self, width, gaussians):
        super().__init__()
        self.filter = nn.Sequential(nn.Linear(gaussians, width), ShiftedSoftplus(), nn.Linear(width, width))
        self.send = nn.Linear(width, width, bias=False)
        self.update = nn.Sequential(nn.Linear(width, width), ShiftedSoftplus(), nn.Linear(width, width))

    def forward(self, atoms, basis, envelope):
        """Add the messages from all neighbours to each atom's features."""
        filters = self.filter(basis) * envelope.unsqueeze(-1)
        messages = (self.send(atoms).unsqueeze(1) * filters).sum(dim=2)
        return atoms + self.update(messages)


class SchNet(nn.Module):
    """A network that predicts the energy and dipole moment of padded molecules."""

    def __init__(self, width=128, gaussians=50, depth=4, cutoff=5.0):
        super().__init__()
        self.cutoff = cutoff
        self.gamma = 0.5 * ((gaussians - 1) / cutoff) ** 2
        self.register_buffer("centres", torch.linspace(0.0, cutoff, gaussians))
        self.embedding = nn.Embedding(10, width, padding_idx=0)
        self.interactions = nn.ModuleList(Interaction(width, gaussians) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Sequential(nn.Linear(width, width // 2), ShiftedSoftplus(), nn.Linear(width // 2, 2))

    def forward(self, numbers, positions):
        """Return energies and dipoles, given atomic numbers (0 for padding) and positions."""
        present = (numbers > 0).to(positions.dtype)
        offsets = positions.unsqueeze(2) - positions.unsqueeze(1)
        distances = torch.sqrt(offsets.pow(2).sum(dim=-1) + 1e-8)
        basis = torch.exp(-self.gamma * (distances.unsqueeze(-1) - self.centres) ** 2)
        pairs = present.unsqueeze(2) * present.unsqueeze(1)
        pairs = pairs * (1.0 - torch.eye(numbers.shape[1], device=numbers.device))
        envelope = 0.5 * (torch.cos(distances * math.pi / self.cutoff) + 1.0)
        envelope = envelope * (distances < self.cutoff) * pairs
        atoms = self.embedding(numbers)
        for interaction in self.interactions:
            atoms = interaction(atoms, basis, envelope)
        energy, charge = (self.head(self.norm(atoms)) * present.unsqueeze(-1)).unbind(dim=-1)
        excess = charge.sum(dim=1, keepdim=True) / present.sum(dim=1, keepdim=True)
        charge = (charge - excess) * present
        return energy.sum(dim=1), (charge.unsqueeze(-1) * positions).sum(dim=1)


def schnet():
    """Return a molecular property model and eight molecules of up to 29 atoms."""
    torch.manual_seed(0)
    model = _as_if_trained(SchNet())
    sizes = torch.randint(18, 30, (8, 1))
    numbers = torch.tensor([1, 1, 1, 6, 6, 7, 8, 9])[torch.randint(8, (8, 29))]
    return model, (numbers * (torch.arange(29) < sizes), 1.8 * torch.randn(8, 29, 3))


def _tdnn(inputs, outputs, kernel=1, dilation=1):
    return nn.Sequential(
        nn.Conv1d(inputs, outputs, kernel, dilation=dilation, padding=dilation * (kernel // 2)),
        nn.ReLU(),
        nn.BatchNorm1d(outputs),
    )


class SpeakerBlock(nn.Module):
    """A cascade of dilated convolutions over channel groups, with a gate for each channel."""

    def __init__(self, width, dilation, scale=8):
        super().__init__()
        self.scale = scale
        group = width // scale
        self.enter = _tdnn(width, width)
        self.cascade = nn.ModuleList(_tdnn(group, group, 3, dilation) for _ in range(scale - 1))
        self.leave = _tdnn(width, width)
        self.gate = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, width), nn.Sigmoid())

    def forward(self, x):
        """Return the gated features added to the input."""
        groups = self.enter(x).chunk(self.scale, dim=1)
        outputs = [groups[0]]
        for i, layer in enumerate(self.cascade, start=1):
            outputs.append(layer(groups[i] if i == 1 else groups[i] + outputs[-1]))
        y = self.leave(torch.cat(outputs, dim=1))
        return x + y * self.gate(y.mean(dim=2)).unsqueeze(2)


class EcapaTdnn(nn.Module):
    """A speaker verification network that pools frames with attention-weighted statistics."""

    def __init__(self, bands=80, width=256, embedding=192):
        super().__init__()
        joined = 3 * width
        self.stem = _tdnn(bands, width, 5)
        self.blocks = nn.ModuleList(SpeakerBlock(width, dilation) for dilation in (2, 3, 4))
        self.merge = _tdnn(joined, joined)
        self.attention = nn.Sequential(_tdnn(3 * joined, 128), nn.Tanh(), nn.Conv1d(128, joined, 1))
        self.norm = nn.BatchNorm1d(2 * joined)
        self.project = nn.Linear(2 * joined, embedding)

    def forward(self, features):
        """Return a unit-length embedding for each sequence of filter bank frames."""
        x = self.stem(features.transpose(1, 2))
        levels = []
        for block in self.blocks:
            x = block(x)
            levels.append(x)
        x = self.merge(torch.cat(levels, dim=1))
        mean = x.mean(dim=2, keepdim=True)
        spread = torch.sqrt(x.var(dim=2, keepdim=True).clamp(min=1e-4))
        context = torch.cat([x, mean.expand_as(x), spread.expand_as(x)], dim=1)
        weights = torch.softmax(self.attention(context), dim=2)
        mean = (weights * x).sum(dim=2)
        spread = torch.sqrt((weights * (x - mean.unsqueeze(2)) ** 2).sum(dim=2).clamp(min=1e-4))
        return F.normalize(self.project(self.norm(torch.cat([mean, spread], dim=1))), dim=1)


def ecapa_tdnn():
    """Return a speaker embedding model and four utterances of 150 frames."""
    torch.manual_seed(0)
    return _as_if_trained(EcapaTdnn()), (torch.randn(4, 150, 80),)


class ChannelNorm(nn.Module):
    """Layer normalisation over the channels of each pixel."""

    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x):
        """Normalise, scale and shift the channels."""
        centred = x - x.mean(dim=1, keepdim=True)
        y = centred / torch.sqrt(centred.pow(2).mean(dim=1, keepdim=True) + 1e-6)
        return self.weight.view(1, -1, 1, 1) * y + self.bias.view(1, -1, 1, 1)


class NafBlock(nn.Module):
    """An image restoration block that multiplies channel halves in place of an activation."""

    def __init__(self, width):
        super().__init__()
        self.norm1 = ChannelNorm(width)
        self.expand1 = nn.Conv2d(width, 2 * width, 1)
        self.spatial = nn.Conv2d(2 * width, 2 * width, 3, padding=1, groups=2 * width)
        self.attention = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width, 1))
        self.project1 = nn.Conv2d(width, width, 1)
        self.norm2 = ChannelNorm(width)
        self.expand2 = nn.Conv2d(width, 2 * width, 1)
        self.project2 = nn.Conv2d(width, width, 1)
        self.beta = nn.Parameter(0.5 * torch.randn(1, width, 1, 1))
        self.gamma = nn.Parameter(0.5 * torch.randn(1, width, 1, 1))

    def forward(self, x):
        """Mix neighbouring pixels, then channels."""
        a, b = self.spatial(self.expand1(self.norm1(x))).chunk(2, dim=1)
        y = a * b
        x = x + self.beta * self.project1(y * self.attention(y))
        a, b = self.expand2(self.norm2(x)).chunk(2, dim=1)
        return x + self.gamma * self.project2(a * b)


class NafNet(nn.Module):
    """A super-resolution network that adds learned detail to a bilinear enlargement."""

    def __init__(self, width=48, depth=6, scale=4):
        super().__init__()
        self.scale = scale
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.body = nn.Sequential(*(NafBlock(width) for _ in range(depth)))
        self.head = nn.Sequential(nn.Conv2d(width, 3 * scale**2, 3, padding=1), nn.PixelShuffle(scale))

    def forward(self, image):
        """Return the enlarged image."""
        base = F.interpolate(image, scale_factor=self.scale, mode="bilinear", align_corners=False)
        return base + self.head(self.body(self.stem(image)))


def nafnet():
    """Return a super-resolution model and two image patches of 40 by 60 pixels."""
    torch.manual_seed(0)
    return _as_if_trained(NafNet()), (torch.rand(2, 3, 40, 60),)
