"""Virtual population analysis of a fish stock from catch at age, over bootstrap terminal F values."""

import numpy as np


def solve_baranov(catch, survivors, m):
    """Fishing mortality that gives this catch and leaves these survivors (Newton, from Pope's value)."""
    f = np.log((survivors * np.exp(m) + catch * np.exp(m / 2)) / survivors) - m
    for _ in range(30):
        z = f + m
        growth = np.exp(z) - 1
        g = f / z * growth * survivors - catch
        dg = survivors * (m / z**2 * growth + f / z * (growth + 1))
        step = g / dg
        f -= step
        if abs(step) < 1e-10:
            break
    return f


def cohort_analysis(catch, M, weight, maturity, selectivity, f_terminal):
    n_years, n_ages = catch.shape
    ssb = np.zeros((len(f_terminal), n_years))
    fbar = np.zeros_like(ssb)
    for k, ft in enumerate(f_terminal):
        N = np.zeros((n_years, n_ages))
        F = np.zeros((n_years, n_ages))
        for y in range(n_years - 1, -1, -1):
            for a in range(n_ages):
                if y == n_years - 1:
                    F[y, a] = ft * selectivity[a]
                elif a == n_ages - 1:
                    F[y, a] = np.mean(F[y, a - 3 : a])
                else:
                    F[y, a] = solve_baranov(catch[y, a], N[y + 1, a + 1], M[a])
                z = F[y, a] + M[a]
                N[y, a] = catch[y, a] * z / (F[y, a] * (1 - np.exp(-z)))
                ssb[k, y] += N[y, a] * weight[a] * maturity[a]
            fbar[k, y] = F[y, 2:7].mean()
    return ssb, fbar


def inputs():
    rng = np.random.default_rng(19)
    n_years, n_ages = 40, 10
    age = np.arange(1, n_ages + 1)
    M = 0.18 + 0.4 / age**1.5
    sel = 1 / (1 + np.exp(-1.5 * (age - 3)))
    F = np.outer(0.45 + 0.2 * np.sin(np.arange(n_years) / 7), sel)
    Z = F + M
    N = np.zeros((n_years, n_ages))
    N[:, 0] = rng.lognormal(12, 0.5, n_years)
    N[0, 1:] = N[0, 0] * np.exp(-np.cumsum(Z[0, :-1]))
    for y in range(1, n_years):
        N[y, 1:] = N[y - 1, :-1] * np.exp(-Z[y - 1, :-1])
    catch = F / Z * N * (1 - np.exp(-Z)) * rng.lognormal(0, 0.1, N.shape)
    weight = 9.0 * (1 - np.exp(-0.25 * age)) ** 3
    maturity = 1 / (1 + np.exp(-2.0 * (age - 3.5)))
    return catch, M, weight, maturity, sel, rng.lognormal(np.log(0.35), 0.2, 5)
