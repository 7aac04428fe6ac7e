"""Wind energy: power and thrust coefficients of a rotor from blade element momentum theory."""

import numpy as np


def solve_element(r, chord, twist, tsr, R, n_blades, polar):
    solidity = n_blades * chord / (2 * np.pi * r)
    local_tsr = tsr * r / R
    a, ap = 0.2, 0.0
    for _ in range(200):
        phi = np.arctan2(1 - a, local_tsr * (1 + ap))
        alpha = np.degrees(phi) - twist
        cl = np.interp(alpha, polar[:, 0], polar[:, 1])
        cd = np.interp(alpha, polar[:, 0], polar[:, 2])
        cn = cl * np.cos(phi) + cd * np.sin(phi)
        ct = cl * np.sin(phi) - cd * np.cos(phi)
        F = 2 / np.pi * np.arccos(np.exp(-n_blades * (R - r) / (2 * r * np.sin(phi))))

        K = 4 * F * np.sin(phi) ** 2 / (solidity * cn)
        a_new = 1 / (K + 1)
        if a_new > 0.3:  # heavily loaded annulus
            a_new = 0.5 * (2 + 0.4 * K - np.sqrt((0.4 * K + 2) ** 2 + 4 * (0.09 * K - 1)))
        ap_new = 1 / (4 * F * np.sin(phi) * np.cos(phi) / (solidity * ct) - 1)

        if abs(a_new - a) < 1e-6 and abs(ap_new - ap) < 1e-6:
            break
        a += 0.5 * (a_new - a)
        ap += 0.5 * (ap_new - ap)

    w2 = (1 - a) ** 2 + (local_tsr * (1 + ap)) ** 2
    return w2 * chord * cn, w2 * chord * ct


def rotor_power_curve(radii, chord, twist, polar, tip_speed_ratios, R, n_blades=3):
    dr = radii[1] - radii[0]
    area = np.pi * R**2
    Cp = np.zeros(len(tip_speed_ratios))
    Ct = np.zeros(len(tip_speed_ratios))
    for k, tsr in enumerate(tip_speed_ratios):
        for i in range(len(radii)):
            fn, ft = solve_element(radii[i], chord[i], twist[i], tsr, R, n_blades, polar)
            Ct[k] += n_blades * fn * dr / area
            Cp[k] += n_blades * ft * radii[i] * dr * tsr / (R * area)
    return Cp, Ct


def inputs():
    rng = np.random.default_rng(112)
    R = 40.0
    radii = np.arange(7.0, R, 2.0)
    phi = 2 / 3 * np.arctan(R / (7 * radii))
    chord = 8 * np.pi * radii * (1 - np.cos(phi)) / 3 * rng.normal(1, 0.01, radii.size)
    alpha = np.arange(-10.0, 46.0)
    cl = 1.35 * np.tanh((alpha + 3) / 10)
    cd = 0.008 + 6e-5 * alpha**2 + 0.012 * np.maximum(alpha - 13, 0)
    return radii, chord, np.degrees(phi) - 6.5, np.column_stack([alpha, cl, cd]), np.linspace(3, 10, 8), R
