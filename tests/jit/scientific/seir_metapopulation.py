import numpy as np


def seir_metapopulation(pop, seeded, contacts, mobility, beta, days, dt=0.25):
    """Daily incidence of an age-structured SEIR epidemic in coupled regions."""
    sigma, gamma = 1 / 4.0, 1 / 6.0
    S = pop - seeded
    E = np.zeros_like(pop)
    I = seeded.copy()
    R = np.zeros_like(pop)
    incidence = np.zeros((days, pop.shape[0]))

    for step in range(int(days / dt)):
        t = step * dt
        b = beta * (1 + 0.15 * np.cos(2 * np.pi * t / 365))
        if 40 <= t < 90:  # distancing measures
            b *= 0.55
        foi = b * mobility @ (I / pop) @ contacts.T
        infected = S * (1 - np.exp(-foi * dt))
        onset = sigma * dt * E
        recovered = gamma * dt * I
        S -= infected
        E += infected - onset
        I += onset - recovered
        R += recovered
        incidence[int(t)] += onset.sum(axis=1)

    return incidence, R.sum(axis=0) / pop.sum(axis=0)


def inputs():
    rng = np.random.default_rng(104)
    pop = rng.uniform(5e3, 8e4, (50, 16))
    seeded = np.zeros_like(pop)
    seeded[:3, 4:8] = 10.0
    contacts = rng.gamma(2.0, 0.25, (16, 16)) + 3 * np.eye(16)
    mobility = 0.9 * np.eye(50) + 0.1 * rng.dirichlet(np.ones(50), 50)
    return pop, seeded, contacts, mobility, 0.04, 240
