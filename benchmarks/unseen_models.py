"""Three float32 models with random weights, for speech recognition, segmentation and recommendation."""

import torch
import torch.nn.functional as F
from torch import nn


def _with_trained_norms(model):
    """Give every normalisation layer the kind of values that training leaves, and switch to inference."""
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)):
                module.weight.uniform_(0.7, 1.3)
                module.bias.normal_(0.0, 0.1)
            if isinstance(module, (nn.BatchNorm1d, nn.BatchNorm2d)):
                module.running_mean.normal_(0.0, 0.2)
                module.running_var.uniform_(0.5, 1.5)
    return model.eval()


def _feed_forward(dim):
    return nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 4 * dim), nn.SiLU(), nn.Linear(4 * dim, dim))


class ConformerLayer(nn.Module):
    """Attention and a depthwise convolution sit between two half-step feed-forward layers."""

    def __init__(self, dim, heads, kernel):
        super().__init__()
        self.first = _feed_forward(dim)
        self.attention_norm = nn.LayerNorm(dim)
        self.attention = nn.MultiheadAttention(dim, heads, batch_first=True)
        self.conv_norm = nn.LayerNorm(dim)
        self.expand = nn.Conv1d(dim, 2 * dim, 1)
        self.conv = nn.Sequential(
            nn.Conv1d(dim, dim, kernel, padding=kernel // 2, groups=dim, bias=False),
            nn.BatchNorm1d(dim),
            nn.SiLU(),
            nn.Conv1d(dim, dim, 1),
        )
        self.second = _feed_forward(dim)
        self.norm = nn.LayerNorm(dim)

    def forward(self, x, padding):
        x = x + 0.5 * self.first(x)
        y = self.attention_norm(x)
        x = x + self.attention(y, y, y, key_padding_mask=padding, need_weights=False)[0]
        y = F.glu(self.expand(self.conv_norm(x).transpose(1, 2)), dim=1)
        x = x + self.conv(y.masked_fill(padding.unsqueeze(1), 0.0)).transpose(1, 2)
        return self.norm(x + 0.5 * self.second(x))


class Conformer(nn.Module):
    """The encoder turns padded mel spectrograms into log probabilities of tokens."""

    def __init__(self, mels=80, channels=64, dim=144, depth=6, tokens=256):
        super().__init__()
        self.subsample = nn.Sequential(
            nn.Conv2d(1, channels, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, stride=2, padding=1),
            nn.ReLU(),
        )
        self.project = nn.Linear(channels * (mels // 4), dim)
        angles = torch.outer(torch.arange(1024.0), 10000.0 ** (-torch.arange(0, dim, 2) / dim))
        self.register_buffer("positions", torch.stack((angles.sin(), angles.cos()), dim=-1).flatten(1))
        self.layers = nn.ModuleList(ConformerLayer(dim, 4, 31) for _ in range(depth))
        self.head = nn.Linear(dim, tokens)

    def forward(self, features, lengths):
        x = self.project(self.subsample(features.unsqueeze(1)).transpose(1, 2).flatten(2))
        x = x + self.positions[: x.size(1)]
        padding = torch.arange(x.size(1), device=x.device) >= ((lengths + 3) // 4).unsqueeze(1)
        for layer in self.layers:
            x = layer(x, padding)
        return F.log_softmax(self.head(x), dim=-1)


def conformer():
    """A Conformer speech encoder with a CTC head reads four utterances of different lengths."""
    torch.manual_seed(0)
    return _with_trained_norms(Conformer()), (torch.randn(4, 400, 80), torch.tensor([400, 371, 318, 245]))


def _double_conv(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.GroupNorm(8, outputs),
        nn.LeakyReLU(0.01, inplace=True),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.GroupNorm(8, outputs),
        nn.LeakyReLU(0.01, inplace=True),
    )


class GatedUp(nn.Module):
    """A decoder stage upsamples its input and joins it to a gated skip connection."""

    def __init__(self, width):
        super().__init__()
        self.up = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.query = nn.Sequential(nn.Conv2d(2 * width, width // 2, 1), nn.BatchNorm2d(width // 2))
        self.key = nn.Sequential(nn.Conv2d(width, width // 2, 2, stride=2), nn.BatchNorm2d(width // 2))
        self.score = nn.Conv2d(width // 2, 1, 1)
        self.conv = _double_conv(2 * width, width)

    def forward(self, x, skip):
        gate = torch.sigmoid(self.score(F.relu(self.query(x) + self.key(skip))))
        gate = F.interpolate(gate, size=skip.shape[2:], mode="bilinear", align_corners=False)
        return self.conv(torch.cat((skip * gate, self.up(x)), dim=1))


class AttentionUNet(nn.Module):
    """The network gives class logits for every pixel."""

    def __init__(self, widths=(16, 32, 64, 128), classes=5):
        super().__init__()
        self.stem = _double_conv(3, widths[0])
        self.down = nn.ModuleList(_double_conv(width // 2, width) for width in widths[1:])
        self.up = nn.ModuleList(GatedUp(width) for width in reversed(widths[:-1]))
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, images):
        x = self.stem(images)
        skips = []
        for stage in self.down:
            skips.append(x)
            x = stage(F.max_pool2d(x, 2))
        for stage in self.up:
            x = stage(x, skips.pop())
        return self.head(x)


def attention_unet():
    """A U-Net with group norms and attention gates segments two images."""
    torch.manual_seed(0)
    return _with_trained_norms(AttentionUNet()), (torch.randn(2, 3, 112, 112),)


def _tower(*widths):
    layers = []
    for i in range(len(widths) - 1):
        layers += [nn.Linear(widths[i], widths[i + 1]), nn.BatchNorm1d(widths[i + 1]), nn.ReLU()]
        nn.init.kaiming_normal_(layers[-3].weight, nonlinearity="relu")
    return nn.Sequential(*layers)


class DLRM(nn.Module):
    """The model predicts clicks from dense features, categorical fields and a padded history of items."""

    def __init__(self, dense=13, fields=26, rows=4000, dim=64):
        super().__init__()
        self.bottom = _tower(dense, 512, 256, dim)
        self.fields = nn.Embedding(fields * rows, dim)
        self.items = nn.Embedding(rows, dim, padding_idx=0)
        nn.init.normal_(self.fields.weight, std=dim**-0.5)
        self.register_buffer("offsets", torch.arange(fields) * rows)
        self.register_buffer("pairs", torch.tril_indices(fields + 2, fields + 2, offset=-1))
        self.top = _tower(dim + self.pairs.size(1), 1024, 512, 256)
        self.head = nn.Linear(256, 1)

    def forward(self, counts, categories, history):
        dense = self.bottom(torch.log1p(counts))
        seen = (history != 0).sum(dim=1, keepdim=True).clamp(min=1)
        interest = self.items(history).sum(dim=1) / seen
        sparse = self.fields(categories + self.offsets)
        vectors = torch.cat((dense.unsqueeze(1), interest.unsqueeze(1), sparse), dim=1)
        products = torch.bmm(vectors, vectors.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return torch.sigmoid(self.head(self.top(torch.cat((dense, products), dim=1)))).squeeze(1)


def dlrm():
    """A DLRM recommender with embedding tables and pairwise interactions scores 1024 impressions."""
    torch.manual_seed(0)
    counts = (torch.randn(1024, 13) + 1.0).exp().floor()
    categories = torch.randint(4000, (1024, 26))
    history = torch.randint(1, 4000, (1024, 20)) * (torch.arange(20) < torch.randint(21, (1024, 1)))
    return _with_trained_norms(DLRM()), (counts, categories, history)


MODELS = ("conformer", "attention_unet", "dlrm")
