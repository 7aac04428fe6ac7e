"""Single-point GNSS positioning from pseudoranges, all epochs at once, with dilution of precision."""

import numpy as np

A_WGS84 = 6378137.0
E2 = 6.69437999014e-3


def ecef_to_geodetic(xyz):
    x, y, z = xyz.T
    lon = np.arctan2(y, x)
    p = np.hypot(x, y)
    lat = np.arctan2(z, p * (1 - E2))
    for _ in range(5):
        N = A_WGS84 / np.sqrt(1 - E2 * np.sin(lat) ** 2)
        h = p / np.cos(lat) - N
        lat = np.arctan2(z, p * (1 - E2 * N / (N + h)))
    return lat, lon, h


def gnss_position(sat_pos, pseudorange, elevation, approx_pos, mask_deg=10.0):
    n_epoch, n_sat = pseudorange.shape
    usable = np.isfinite(pseudorange) & (elevation > np.radians(mask_deg))
    w = np.where(usable, np.sin(elevation) ** 2, 0.0)
    rho = np.nan_to_num(pseudorange) - 2.4 / np.sin(elevation)

    state = np.tile(np.append(approx_pos, 0.0), (n_epoch, 1))
    H = np.ones((n_epoch, n_sat, 4))
    for _ in range(10):
        los = sat_pos - state[:, None, :3]
        r = np.linalg.norm(los, axis=2)
        H[:, :, :3] = -los / r[..., None]
        misclosure = rho - r - state[:, 3:]
        HtW = H.transpose(0, 2, 1) * w[:, None, :]
        dx = np.linalg.solve(HtW @ H, HtW @ misclosure[..., None])[..., 0]
        state += dx
        if np.abs(dx).max() < 1e-3:
            break

    Q = np.linalg.inv(np.einsum("esi,es,esj->eij", H, usable.astype(float), H))
    pdop = np.sqrt(np.trace(Q[:, :3, :3], axis1=1, axis2=2))
    lat, lon, h = ecef_to_geodetic(state[:, :3])
    return np.degrees(lat), np.degrees(lon), h, state[:, 3], pdop


def inputs():
    rng = np.random.default_rng(12)
    n_epoch, n_sat = 2880, 12
    station = np.array([4027894.0, 307045.6, 4919474.9])
    up = station / np.linalg.norm(station)
    east = np.cross([0, 0, 1.0], up)
    east /= np.linalg.norm(east)
    enu = np.array([east, np.cross(up, east), up])
    phase = np.linspace(0, 4 * np.pi, n_epoch)[:, None]
    az = np.linspace(0, 2 * np.pi, n_sat, endpoint=False) + 0.5 * phase
    el = np.radians(44 + 38 * np.sin(phase + 2.4 * np.arange(n_sat)))
    unit = np.stack([np.cos(el) * np.sin(az), np.cos(el) * np.cos(az), np.sin(el)], axis=-1) @ enu
    dist = 2.58e7 - 5.6e6 * np.sin(el)
    clock = 1500 + np.cumsum(rng.normal(0, 0.3, n_epoch))
    pr = dist + clock[:, None] + (2.4 + rng.normal(0, 0.5, el.shape)) / np.sin(el)
    pr[rng.random(pr.shape) < 0.02] = np.nan
    return station + dist[..., None] * unit, pr, el, station + rng.normal(0, 2e4, 3)
