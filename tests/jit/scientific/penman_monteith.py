import numpy as np

ALBEDO = 0.23
SIGMA = 4.903e-9  # MJ K-4 m-2 day-1


def svp(t):
    return 0.6108 * np.exp(17.27 * t / (t + 237.3))


def penman_monteith(tmin, tmax, rh, wind, sunshine, lat, elev):
    """FAO-56 daily reference evapotranspiration (day, station) and its annual total."""
    doy = np.arange(1, tmin.shape[0] + 1)[:, np.newaxis]
    phi = np.deg2rad(lat)
    dr = 1 + 0.033 * np.cos(2 * np.pi * doy / 365)
    decl = 0.409 * np.sin(2 * np.pi * doy / 365 - 1.39)
    ws = np.arccos(np.clip(-np.tan(phi) * np.tan(decl), -1, 1))
    ra = (
        24
        * 60
        / np.pi
        * 0.082
        * dr
        * (ws * np.sin(phi) * np.sin(decl) + np.cos(phi) * np.cos(decl) * np.sin(ws))
    )
    rs = (0.25 + 0.5 * sunshine) * ra
    rso = (0.75 + 2e-5 * elev) * ra

    tmean = (tmin + tmax) / 2
    es = (svp(tmin) + svp(tmax)) / 2
    ea = es * rh / 100
    slope = 4098 * svp(tmean) / (tmean + 237.3) ** 2
    gamma = 0.665e-3 * 101.3 * ((293 - 0.0065 * elev) / 293) ** 5.26

    rnl = SIGMA * ((tmax + 273.16) ** 4 + (tmin + 273.16) ** 4) / 2
    rnl *= (0.34 - 0.14 * np.sqrt(ea)) * (1.35 * np.minimum(rs / rso, 1.0) - 0.35)
    rn = (1 - ALBEDO) * rs - rnl
    et0 = (0.408 * slope * rn + gamma * 900 / (tmean + 273) * wind * (es - ea)) / (
        slope + gamma * (1 + 0.34 * wind)
    )
    et0[et0 < 0] = 0
    return et0, et0.sum(axis=0)


def inputs():
    rng = np.random.default_rng(101)
    shape = (365, 500)
    tmin = rng.normal(8, 6, shape)
    return (
        tmin,
        tmin + rng.uniform(3, 15, shape),
        rng.uniform(30, 98, shape),
        rng.gamma(3.0, 0.8, shape),
        rng.random(shape),
        rng.uniform(-55, 60, 500),
        rng.uniform(0, 2500, 500),
    )
