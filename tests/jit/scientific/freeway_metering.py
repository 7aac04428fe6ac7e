"""Cell transmission model of a freeway with a lane drop and feedback metering of its on-ramps."""

import numpy as np


def freeway_metering(demand, ramp_demand, lanes, ramp_cells, exit_share, dx, dt, gain):
    v_free, wave, k_jam, q_lane = 105.0, 20.0, 125.0, 2050.0
    capacity = q_lane * lanes
    k_target = 0.95 * q_lane / v_free
    n_steps, n_cells = len(demand), len(lanes)

    k = 8.0 * lanes  # veh/km
    entry_queue = 0.0
    queue = np.zeros(len(ramp_cells))
    meter = np.full(len(ramp_cells), 900.0)
    speed = np.empty((n_steps, n_cells))
    hours = 0.0

    for t in range(n_steps):
        if t % 12 == 0:
            meter = np.clip(meter + gain * (k_target - k[ramp_cells] / lanes[ramp_cells]), 240, 1500)

        send = np.minimum(v_free * k, capacity)
        receive = np.minimum(wave * (k_jam * lanes - k), capacity)
        ramp = np.minimum(np.minimum(ramp_demand[t] + queue / dt, meter), 0.3 * receive[ramp_cells])
        receive[ramp_cells] -= ramp

        out = send.copy()
        out[:-1] = np.minimum(send[:-1], receive[1:] / (1 - exit_share[:-1]))
        entering = min(demand[t] + entry_queue / dt, receive[0])
        inflow = np.concatenate(([entering], out[:-1] * (1 - exit_share[:-1])))
        inflow[ramp_cells] += ramp

        speed[t] = out / np.maximum(k, 1e-6)
        k = k + dt / dx * (inflow - out)
        queue += dt * (ramp_demand[t] - ramp)
        entry_queue += dt * (demand[t] - entering)
        hours += dt * (k.sum() * dx + queue.sum() + entry_queue)

    travel_minutes = 60 * np.sum(dx / speed, axis=1)
    return speed.reshape(-1, 12, n_cells).mean(axis=1), travel_minutes, hours


def inputs():
    rng = np.random.default_rng(20)
    n_steps, n_cells = 720, 120
    dt = 5 / 3600
    peak = np.exp(-(((np.arange(n_steps) * dt - 0.4) / 0.25) ** 2))
    demand = 2800 + 2300 * peak + rng.normal(0, 120, n_steps)
    ramp_cells = np.array([15, 38, 60, 82, 105])
    ramp_demand = (250 + 450 * peak[:, None]) * rng.uniform(0.8, 1.2, (n_steps, 5))
    lanes = np.where(np.arange(n_cells) < 90, 3.0, 2.0)
    exit_share = np.zeros(n_cells)
    exit_share[ramp_cells - 4] = rng.uniform(0.07, 0.13, 5)
    return demand, ramp_demand, lanes, ramp_cells, exit_share, 0.16, dt, 40.0
