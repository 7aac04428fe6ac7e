"""Held-out memory-bound float32 blocks from three fields."""

import math

import torch
import torch.nn.functional as F

BLOCKS = ("black_scholes", "policy_loss", "camera_pipeline")


def _price_options(spot, strike, expiry, volatility, rate, is_call, position):
    spot = spot.unsqueeze(1)
    sign = torch.where(is_call, 1.0, -1.0)
    root_time = expiry.sqrt()
    spread = volatility * root_time
    d1 = (torch.log(spot / strike) + (rate + 0.5 * volatility**2) * expiry) / spread
    d2 = d1 - spread
    delta = sign * 0.5 * (1.0 + torch.erf(sign * d1 / math.sqrt(2.0)))
    exercise = sign * 0.5 * (1.0 + torch.erf(sign * d2 / math.sqrt(2.0)))
    price = spot * delta - strike * torch.exp(-rate * expiry) * exercise
    density = torch.exp(-0.5 * d1**2) / math.sqrt(2.0 * math.pi)
    gamma = density / (spot * spread)
    vega = spot * density * root_time
    return price, delta, (position * gamma).sum(dim=1), (position * vega).sum(dim=1)


def black_scholes():
    """Return the pricing of European options, with risk totals for each asset, and a book of options."""
    torch.manual_seed(0)
    shape = (500, 800)
    spot = torch.empty(shape[0]).uniform_(0.5, 2.0)
    strike = spot.unsqueeze(1) * torch.empty(shape).uniform_(0.7, 1.3)
    expiry = torch.empty(shape).uniform_(0.1, 2.0)
    volatility = torch.empty(shape).uniform_(0.15, 0.6)
    is_call = torch.rand(shape) < 0.5
    return _price_options, (spot, strike, expiry, volatility, torch.tensor(0.03), is_call, torch.rand(shape))


def _clipped_policy_loss(logits, actions, old_log_prob, values, old_values, returns):
    log_probs = F.log_softmax(logits, dim=-1)
    log_prob = log_probs.gather(-1, actions.unsqueeze(-1)).squeeze(-1)
    entropy = -(log_probs.exp() * log_probs).sum(dim=-1)
    advantage = returns - old_values
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    log_ratio = log_prob - old_log_prob
    ratio = log_ratio.exp()
    policy = -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
    clipped = old_values + (values - old_values).clamp(-0.2, 0.2)
    value = 0.5 * torch.maximum((values - returns) ** 2, (clipped - returns) ** 2)
    loss = policy + 0.5 * value - 0.01 * entropy
    return loss.mean(), (ratio - 1.0 - log_ratio).mean(), entropy.mean(dim=0), advantage


def policy_loss():
    """Return the clipped loss of proximal policy optimisation and a rollout with 18 possible actions."""
    torch.manual_seed(0)
    logits = torch.randn(128, 384, 18)
    old_policy = torch.distributions.Categorical(logits=logits + 0.2 * torch.randn_like(logits))
    actions = old_policy.sample()
    old_values = torch.randn(128, 384)
    values = old_values + 0.2 * torch.randn_like(old_values)
    returns = old_values + torch.randn_like(old_values)
    return _clipped_policy_loss, (logits, actions, old_policy.log_prob(actions), values, old_values, returns)


def _develop(raw, black_level, shading):
    planes = F.pixel_unshuffle(raw, 2)
    planes = ((planes - black_level) / (4095.0 - black_level)).clamp(min=0.0) * shading
    rgb = torch.stack([planes[:, 0], 0.5 * (planes[:, 1] + planes[:, 2]), planes[:, 3]], dim=1)
    means = rgb.mean(dim=(2, 3), keepdim=True)
    gains = means[:, 1:2] / means
    rgb = rgb * gains
    red, green, blue = rgb.split(1, dim=1)
    luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    exposure = 0.18 / torch.log(luminance + 1e-3).mean(dim=(2, 3), keepdim=True).exp()
    rgb = (rgb * exposure / (1.0 + luminance * exposure)).clamp(0.0, 1.0)
    srgb = torch.where(rgb <= 0.0031308, 12.92 * rgb, 1.055 * rgb.pow(1.0 / 2.4) - 0.055)
    return srgb.permute(0, 2, 3, 1).contiguous(), gains.flatten(1)


def camera_pipeline():
    """Return the conversion of Bayer sensor data to half-size sRGB images, and two 12-bit frames."""
    torch.manual_seed(0)
    sensitivity = torch.tensor([[0.5, 1.0], [1.0, 0.65]]).repeat(300, 400)
    raw = (250.0 + 3500.0 * sensitivity * torch.rand(2, 1, 600, 800) ** 2).round()
    black_level = torch.tensor([256.0, 254.0, 255.0, 258.0]).view(1, 4, 1, 1)
    radius_squared = torch.linspace(-0.6, 0.6, 300).unsqueeze(1) ** 2 + torch.linspace(-0.8, 0.8, 400) ** 2
    return _develop, (raw, black_level, 1.0 + 0.4 * radius_squared)
