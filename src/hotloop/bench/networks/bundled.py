"""Small models. Each function returns a model and its example inputs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Network = tuple[nn.Module, tuple[Tensor, ...]]


def mlp() -> Network:
    layers = [nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)]
    return nn.Sequential(*layers), (torch.randn(512, 784),)


def cnn() -> Network:
    def stage(given: int, made: int) -> list[nn.Module]:
        return [
            nn.Conv2d(given, made, 3, padding=1, bias=False),
            nn.BatchNorm2d(made),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]

    model = nn.Sequential(
        *stage(3, 32), *stage(32, 64), *stage(64, 128), nn.Flatten(), nn.Linear(128 * 16, 10)
    )
    return model, (torch.randn(64, 3, 32, 32),)


class Block(nn.Module):
    """Causal self-attention and a feed-forward layer, each behind a layer norm."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.project, self.merge = (
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            self.project(self.norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.feed(x)


def transformer() -> Network:
    words, width = 1000, 256
    layers = [
        nn.Embedding(words, width),
        Block(width, 4),
        Block(width, 4),
        nn.LayerNorm(width),
        nn.Linear(width, words),
    ]
    return nn.Sequential(*layers), (torch.randint(words, (16, 128)),)


def transformer_block() -> Network:
    return Block(256, 4), (torch.randn(4, 128, 256),)


class DecoderBlock(nn.Module):
    """A language model's layer, written out: RMS norms, rotary attention and a gated feed-forward."""

    def __init__(self, width: int, heads: int, length: int) -> None:
        super().__init__()
        self.heads, self.gains = heads, nn.Parameter(1 + 0.1 * torch.randn(2, width))
        self.project, self.merge = nn.Linear(width, 3 * width, False), nn.Linear(width, width, False)
        self.widen, self.narrow = nn.Linear(width, 6 * width, False), nn.Linear(3 * width, width, False)
        half = width // heads // 2
        angles = torch.outer(torch.arange(length), 1e4 ** -(torch.arange(half) / half)).repeat(1, 2)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def normed(self, x: Tensor, layer: int) -> Tensor:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.gains[layer]

    def rotated(self, x: Tensor) -> Tensor:
        low, high = x.chunk(2, -1)
        return x * self.cos + torch.cat((-high, low), -1) * self.sin

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            self.project(self.normed(x, 0)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        attended = functional.scaled_dot_product_attention(
            self.rotated(query), self.rotated(key), value, is_causal=True
        )
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        gate, signal = self.widen(self.normed(x, 1)).chunk(2, -1)
        return x + self.narrow(functional.silu(gate) * signal)


def decoder_block() -> Network:
    return DecoderBlock(128, 2, 64), (torch.randn(32, 64, 128),)
