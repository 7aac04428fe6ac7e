"""Convective available potential energy of surface parcels in a set of atmospheric soundings."""

import numpy as np

RD = 287.04  # J/(kg K)
CP = 1005.7  # J/(kg K)
LV = 2.501e6  # J/kg
EPS = 0.622


def saturation_mixing_ratio(temp, pressure):
    vapour = 6.112 * np.exp(17.67 * (temp - 273.15) / (temp - 29.65))
    return EPS * vapour / (pressure - vapour)


def moist_lapse(temp, pressure):
    """dT/dln(p) along a pseudo-adiabat."""
    rs = saturation_mixing_ratio(temp, pressure)
    return (RD * temp + LV * rs) / (CP + LV**2 * rs * EPS / (RD * temp**2))


def parcel_cape(pressure, temp, dewpoint):
    """CAPE and CIN in J/kg and the condensation level in hPa; levels run upward along axis 0."""
    mixing = saturation_mixing_ratio(dewpoint, pressure[:, None])
    t_lcl = 56 + 1 / (1 / (dewpoint[0] - 56) + np.log(temp[0] / dewpoint[0]) / 800)
    p_lcl = pressure[0] * (t_lcl / temp[0]) ** (CP / RD)

    parcel = np.empty_like(temp)
    parcel[0] = temp[0]
    for k in range(1, len(pressure)):
        # Dry ascent up to the cloud base, then a midpoint step along the moist adiabat.
        p_base = np.clip(p_lcl, pressure[k], pressure[k - 1])
        t_base = parcel[k - 1] * (p_base / pressure[k - 1]) ** (RD / CP)
        dlnp = np.log(pressure[k] / p_base)
        t_mid = t_base + 0.5 * dlnp * moist_lapse(t_base, p_base)
        parcel[k] = t_base + dlnp * moist_lapse(t_mid, np.sqrt(p_base * pressure[k]))

    parcel_mixing = np.minimum(mixing[0], saturation_mixing_ratio(parcel, pressure[:, None]))
    excess = parcel * (1 + 0.61 * parcel_mixing) - temp * (1 + 0.61 * mixing)
    energy = -RD * 0.5 * (excess[1:] + excess[:-1]) * np.diff(np.log(pressure))[:, None]
    buoyant = (energy > 0) & (pressure[1:, None] < p_lcl)
    below_lfc = np.arange(len(energy))[:, None] < buoyant.argmax(axis=0)
    cape = np.where(buoyant, energy, 0).sum(axis=0)
    cin = np.where(below_lfc, np.minimum(energy, 0), 0).sum(axis=0)
    return cape, cin, p_lcl


def inputs():
    rng = np.random.default_rng(18)
    n = 3000
    pressure = np.linspace(1000, 100, 37)
    exponent = RD * rng.normal(0.0068, 0.0003, n) / 9.81
    temp = np.maximum(rng.normal(300, 2.5, n) * (pressure[:, None] / 1000) ** exponent, 212)
    temp += rng.normal(0, 0.3, temp.shape)
    dewpoint = temp - rng.uniform(2, 11, n) - 0.02 * (1000 - pressure[:, None])
    return pressure, temp, dewpoint
