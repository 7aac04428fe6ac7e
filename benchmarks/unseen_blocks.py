"""Three memory-bound float32 blocks from fluid simulation, neural rendering and speech recognition."""

import torch
import torch.nn.functional as F


def shallow_water_step():
    """Depth and momentum on a periodic grid advance by one Lax-Friedrichs step of the shallow water model."""
    torch.manual_seed(0)

    def step(h, hu, hv):
        gravity, dt, dx = 9.81, 0.02, 0.5
        u, v = hu / h, hv / h
        pressure = 0.5 * gravity * h**2
        q = torch.stack((h, hu, hv))
        f = torch.stack((hu, hu * u + pressure, hu * v))
        g = torch.stack((hv, hv * u, hv * v + pressure))
        average = 0.25 * (q.roll(1, 2) + q.roll(-1, 2) + q.roll(1, 1) + q.roll(-1, 1))
        q = average - dt / (2 * dx) * (f.roll(-1, 2) - f.roll(1, 2) + g.roll(-1, 1) - g.roll(1, 1))
        courant = (torch.sqrt(u**2 + v**2) + torch.sqrt(gravity * h)).max() * dt / dx
        return q[0], q[1], q[2], courant

    h = 1.0 + 0.2 * torch.rand(384, 384)
    return step, (h, 0.3 * h * torch.randn_like(h), 0.3 * h * torch.randn_like(h))


def volume_rendering():
    """NeRF samples along each ray are blended into a colour on white, a depth and a weight per sample."""
    torch.manual_seed(0)

    def render(raw, z, directions):
        gaps = z[:, 1:] - z[:, :-1]
        gaps = torch.cat((gaps, gaps[:, -1:]), dim=-1) * directions.norm(dim=-1, keepdim=True)
        alpha = 1.0 - torch.exp(-F.softplus(raw[..., 3]) * gaps)
        passed = torch.cat((torch.ones_like(alpha[:, :1]), 1.0 - alpha + 1e-10), dim=-1)
        weights = alpha * torch.cumprod(passed, dim=-1)[:, :-1]
        opacity = weights.sum(dim=-1)
        colour = (weights[..., None] * torch.sigmoid(raw[..., :3])).sum(dim=-2) + (1.0 - opacity[:, None])
        depth = (weights * z).sum(dim=-1) / opacity.clamp(min=1e-6)
        return colour, depth, weights

    z = 2.0 + (torch.arange(64) + torch.rand(2048, 64)) / 16.0
    return render, (2.0 * torch.randn(2048, 64, 4), z, torch.randn(2048, 3))


def speech_features():
    """Padded mel spectrograms become log features, normalised per utterance and joined with their deltas."""
    torch.manual_seed(0)

    def features(mel, lengths):
        padding = torch.arange(mel.shape[-1]) >= lengths[:, None, None]
        count = lengths[:, None, None].to(mel.dtype)
        x = torch.log(mel + 1e-6).masked_fill(padding, 0.0)
        x = (x - x.sum(dim=-1, keepdim=True) / count).masked_fill(padding, 0.0)
        x = x / (torch.sqrt(x.pow(2).sum(dim=-1, keepdim=True) / (count - 1.0)) + 1e-5)
        p = F.pad(x, (2, 2), mode="replicate")
        delta = (p[..., 3:-1] - p[..., 1:-3] + 2.0 * (p[..., 4:] - p[..., :-4])) / 10.0
        return (torch.cat((x, delta.masked_fill(padding, 0.0)), dim=1).transpose(1, 2).contiguous(),)

    return features, (torch.exp(2.0 * torch.randn(8, 80, 600) - 3.0), torch.randint(300, 601, (8,)))


BLOCKS = ("shallow_water_step", "volume_rendering", "speech_features")
