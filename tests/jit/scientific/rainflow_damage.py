"""Fatigue of materials: rainflow cycle counting and cumulative damage with a mean-stress correction."""

import numpy as np


def turning_points(x):
    points = [x[0]]
    for i in range(1, len(x) - 1):
        if (x[i] - x[i - 1]) * (x[i + 1] - x[i]) < 0:
            points.append(x[i])
    points.append(x[-1])
    return points


def rainflow_damage(stress, ultimate, sigma_f, b):
    cycles = []
    stack = []
    for s in turning_points(stress):
        stack.append(s)
        while len(stack) >= 3:
            X = abs(stack[-1] - stack[-2])
            Y = abs(stack[-2] - stack[-3])
            if X < Y:
                break
            mean = 0.5 * (stack[-2] + stack[-3])
            if len(stack) == 3:
                cycles.append((Y, mean, 0.5))
                stack.pop(0)
            else:
                cycles.append((Y, mean, 1.0))
                del stack[-3:-1]

    # what is left counts as half cycles
    for i in range(len(stack) - 1):
        cycles.append((abs(stack[i + 1] - stack[i]), 0.5 * (stack[i + 1] + stack[i]), 0.5))

    damage = 0.0
    for stress_range, mean, count in cycles:
        amplitude = stress_range / 2
        if mean > 0:
            amplitude /= 1 - mean / ultimate
        life = 0.5 * (amplitude / sigma_f) ** (1 / b)
        damage += count / life
    return damage, np.array(cycles)


def inputs():
    rng = np.random.default_rng(107)
    n = 30000
    noise = np.convolve(rng.standard_normal(n), np.hanning(7), mode="same")
    stress = 60 + 45 * noise + 70 * np.sin(2 * np.pi * np.arange(n) / 850)
    return stress, 690.0, 1050.0, -0.11
