"""Held-out memory-bound float32 blocks from three fields."""

import torch
import torch.nn.functional as F

BLOCKS = ("sounding_diagnostics", "single_cell_scaling", "skeleton_features")


def _diagnose_columns(temperature, humidity, wind, surface_pressure, hybrid_a, hybrid_b):
    gravity, gas_constant = 9.80665, 287.05
    interfaces = hybrid_a[:, None, None] + hybrid_b[:, None, None] * surface_pressure
    pressure = 0.5 * (interfaces[:-1] + interfaces[1:])
    weight = -hybrid_a.diff()[:, None, None] - hybrid_b.diff()[:, None, None] * surface_pressure
    virtual = temperature * (1.0 + 0.608 * humidity)
    thickness = gas_constant / gravity * virtual * weight / pressure
    height = thickness.cumsum(dim=0) - 0.5 * thickness
    theta = temperature * (1e5 / pressure) ** 0.2854
    celsius = temperature - 273.15
    over_water = 611.2 * torch.exp(17.62 * celsius / (celsius + 243.12))
    over_ice = 611.2 * torch.exp(22.46 * celsius / (celsius + 272.62))
    vapour = humidity * pressure / (0.622 + 0.378 * humidity)
    deficit = (torch.where(celsius > 0.0, over_water, over_ice) - vapour).clamp(min=0.0)
    water = humidity * weight / gravity
    transport = (wind * water).sum(dim=1)
    return height, theta, deficit, water.sum(dim=0), torch.hypot(transport[0], transport[1])


def sounding_diagnostics():
    """Return the height, heat and moisture diagnostics of a weather model, and a 32-level atmosphere."""
    torch.manual_seed(0)
    shape = (32, 64, 128)
    eta = torch.linspace(1.0, 0.1, shape[0] + 1)
    middle = 0.5 * (eta[:-1] + eta[1:]).view(-1, 1, 1)
    temperature = (295.0 * middle**0.19).clamp(min=215.0) + 3.0 * torch.randn(shape)
    humidity = 0.014 * middle**3.5 * torch.empty(shape).uniform_(0.2, 1.0)
    wind = 25.0 * (1.1 - middle) + 5.0 * torch.randn(2, *shape)
    surface_pressure = 1e5 + 1200.0 * torch.randn(shape[1:])
    return _diagnose_columns, (temperature, humidity, wind, surface_pressure, 1e5 * (eta - eta**2), eta**2)


def _scale_expression(counts, is_mitochondrial):
    library_size = counts.sum(dim=1, keepdim=True)
    detected = (counts > 0).sum(dim=1)
    mitochondrial = (counts * is_mitochondrial).sum(dim=1) / library_size.squeeze(1)
    keep = ((detected >= 200) & (mitochondrial < 0.1)).float().unsqueeze(1)
    cells = keep.sum()
    expression = torch.log1p(counts * (1e4 / library_size))
    mean = (expression * keep).sum(dim=0) / cells
    centred = (expression - mean) * keep
    variance = centred.square().sum(dim=0) / (cells - 1.0)
    scaled = (centred / variance.sqrt().clamp(min=1e-6)).clamp(-10.0, 10.0)
    return scaled, mean, variance / mean.clamp(min=1e-12), mitochondrial


def single_cell_scaling():
    """Return the quality control and scaling of single-cell RNA counts, and 800 cells with 2,000 genes."""
    torch.manual_seed(0)
    abundance = torch.exp(1.3 * torch.randn(2000) - 1.0)
    depth = torch.exp(0.6 * torch.randn(800, 1))
    is_mitochondrial = torch.arange(2000) < 13
    stress = torch.where(is_mitochondrial, 6.0 * torch.exp(0.6 * torch.randn(800, 1)), 1.0)
    counts = torch.poisson(depth * abundance * stress * torch.exp(0.5 * torch.randn(800, 2000)))
    return _scale_expression, (counts, is_mitochondrial)


def _describe_motion(joints, parents, lengths):
    frames = torch.arange(joints.shape[1], device=joints.device)
    valid = (frames < lengths[:, None]).to(joints.dtype)[:, :, None, None]
    bones = joints[:, :, 1:] - joints[:, :, parents]
    bone_length = bones.norm(dim=-1, keepdim=True)
    size = (bone_length * valid).sum(dim=(1, 2), keepdim=True) / lengths.view(-1, 1, 1, 1)
    pose = (joints - joints[:, :, :1]) / size
    direction = bones / bone_length.clamp(min=1e-6)
    velocity = F.pad(joints[:, 1:] - joints[:, :-1], (0, 0, 0, 0, 1, 0)) * 30.0 / size
    features = torch.cat([pose[:, :, 1:], direction, velocity[:, :, 1:]], dim=-1) * valid
    peak_speed = (velocity * valid).norm(dim=-1).amax(dim=1)
    return features.permute(0, 3, 1, 2).contiguous(), peak_speed


def skeleton_features():
    """Return the pose, bone and velocity features for action recognition, and padded motion-capture clips."""
    torch.manual_seed(0)
    parents = torch.tensor([0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21])
    joints = 0.4 * torch.randn(32, 1, 24, 3) + 0.01 * torch.randn(32, 150, 24, 3).cumsum(dim=1)
    return _describe_motion, (joints, parents, torch.randint(60, 151, (32,)))
