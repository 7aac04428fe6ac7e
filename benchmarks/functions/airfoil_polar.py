"""Inviscid lift and pitching moment of an airfoil by the Hess-Smith panel method."""

import numpy as np


def airfoil_polar(x, y, alpha_deg):
    """Cl, quarter-chord Cm and Cp for a unit chord; nodes run clockwise from the trailing edge."""
    alpha = np.radians(alpha_deg)
    dx, dy = np.diff(x), np.diff(y)
    xm, ym = x[:-1] + dx / 2, y[:-1] + dy / 2
    theta = np.arctan2(dy, dx)
    n = theta.size

    # Distance ratio and angle subtended by panel j at the midpoint of panel i.
    rx, ry = xm[:, None] - x, ym[:, None] - y
    r = np.hypot(rx, ry)
    log_r = np.log(r[:, 1:] / r[:, :-1])
    cross = rx[:, :-1] * ry[:, 1:] - ry[:, :-1] * rx[:, 1:]
    dot = rx[:, :-1] * rx[:, 1:] + ry[:, :-1] * ry[:, 1:]
    beta = np.arctan2(cross, dot)
    np.fill_diagonal(beta, np.pi)

    turn = np.subtract.outer(theta, theta)
    sin, cos = np.sin(turn), np.cos(turn)
    source_n = (sin * log_r + cos * beta) / (2 * np.pi)
    source_t = (sin * beta - cos * log_r) / (2 * np.pi)
    normal = np.column_stack([source_n, -source_t.sum(axis=1)])
    tangent = np.column_stack([source_t, source_n.sum(axis=1)])

    # No flow through the surface, and the Kutta condition at the trailing edge.
    incidence = theta[:, None] - alpha
    stream_t = np.cos(incidence)
    system = np.vstack([normal, tangent[0] + tangent[n - 1]])
    rhs = np.vstack([np.sin(incidence), -stream_t[0] - stream_t[n - 1]])
    cp = 1 - (stream_t + tangent @ np.linalg.solve(system, rhs)) ** 2

    cl = -(dx @ cp) * np.cos(alpha) - (dy @ cp) * np.sin(alpha)
    cm = ((xm - 0.25) * dx + ym * dy) @ cp
    return cl, cm, cp


def inputs():
    rng = np.random.default_rng(14)
    phi = np.linspace(0, 2 * np.pi, 201)
    x = 0.5 * (1 + np.cos(phi))
    thickness, camber = rng.uniform(0.10, 0.14), rng.uniform(0.015, 0.03)
    half = 5 * thickness * (0.2969 * np.sqrt(x) + np.polyval([-0.1036, 0.2843, -0.3516, -0.126, 0], x))
    y = 4 * camber * x * (1 - x) + np.where(phi < np.pi, -half, half)
    return x, y, np.linspace(-4, 10, 29)
