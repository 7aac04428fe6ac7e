"""Sagittal-plane inverse dynamics of the leg from motion capture and force-plate records."""

import numpy as np

GRAVITY = np.array([0.0, -9.81])
# Foot, shank, thigh: share of body mass; centre of mass and radius of gyration as shares of length.
SEGMENTS = [(0.0145, 0.50, 0.475), (0.0465, 0.433, 0.302), (0.100, 0.433, 0.323)]


def cross2(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def gait_joint_moments(markers, ground_force, pressure_centre, body_mass, rate):
    """Mean and SD over trials of ankle, knee and hip moments (N m/kg), and their positive work (J/kg).

    markers has shape (trial, frame, marker, xy), with the markers toe, ankle, knee and hip.
    """
    dt = 1 / rate
    force, point, moment = ground_force, pressure_centre, 0.0
    moments, spins = [], []
    for s, (mass_share, com_share, gyration) in enumerate(SEGMENTS):
        distal, proximal = markers[:, :, s], markers[:, :, s + 1]
        limb = distal - proximal
        mass = mass_share * body_mass
        inertia = mass * (gyration * np.median(np.linalg.norm(limb, axis=-1))) ** 2
        com = proximal + com_share * limb
        accel = np.gradient(np.gradient(com, dt, axis=1), dt, axis=1)
        omega = np.gradient(np.unwrap(np.arctan2(limb[..., 1], limb[..., 0]), axis=1), dt, axis=1)

        joint_force = mass * (accel - GRAVITY) - force
        applied = moment + cross2(point - com, force) + cross2(proximal - com, joint_force)
        joint_moment = inertia * np.gradient(omega, dt, axis=1) - applied
        moments.append(joint_moment / body_mass)
        spins.append(omega)
        force, point, moment = -joint_force, proximal, -joint_moment

    # The pelvis is taken not to rotate.
    moments = np.stack(moments)
    power = moments * -np.diff(np.stack(spins), axis=0, append=0)
    work = np.clip(power, 0, None).sum(axis=-1) * dt
    return moments.mean(axis=1), moments.std(axis=1, ddof=1), work


def inputs():
    rng = np.random.default_rng(20)
    n_trials, rate, body_mass = 40, 200.0, 72.0
    t = np.arange(220) / rate
    phase = 2 * np.pi * t / 1.1 + rng.normal(0, 0.04, (n_trials, 1))
    thigh = 0.1 + rng.normal(0.35, 0.02, (n_trials, 1)) * np.cos(phase)
    shank = thigh - 0.1 - 0.9 * np.exp(3 * (np.cos(phase - 4.6) - 1))
    foot = shank + 1.2 + 0.2 * np.sin(2 * phase)
    chain = [np.stack(np.broadcast_arrays(1.3 * t, 0.9 - 0.02 * np.cos(2 * phase)), axis=-1)]
    for length, angle in ((0.42, thigh), (0.42, shank), (0.16, foot)):
        chain.append(chain[-1] + length * np.stack([np.sin(angle), -np.cos(angle)], axis=-1))
    markers = np.stack(chain[::-1], axis=2)
    markers += rng.normal(0, 2e-5, markers.shape)
    stance = np.clip(phase / (1.2 * np.pi), 0, 1)
    vertical = 1.15 * np.sin(np.pi * stance) + 0.35 * np.sin(3 * np.pi * stance)
    ground_force = 9.81 * body_mass * np.stack([-0.2 * np.sin(2 * np.pi * stance), vertical], axis=-1)
    pressure_centre = np.stack([markers[:, :, 1, 0] - 0.04 + 0.2 * stance, np.zeros_like(stance)], axis=-1)
    return markers, ground_force, pressure_centre, body_mass, rate
