"""Stencils on regular grids. Boundary values stay as they are."""

import dace
import numpy as np

from hotloop.programs.bundled import kernel

K, M, N, STEPS = map(dace.symbol, ("K", "M", "N", "STEPS"))


@kernel(
    lambda rng, N, M, **_: {"courant": rng.uniform(0.1, 0.4, (N, M))},
    tiny=dict(N=7, M=9, STEPS=3),
    S=dict(N=250, M=300, STEPS=16),
    M=dict(N=1000, M=1200, STEPS=20),
)
@dace.program
def wave_2d(u: dace.float64[N, M], previous: dace.float64[N, M], courant: dace.float64[N, M]):
    """Leapfrog steps of the wave equation in an uneven medium; `courant` is (c dt / dx) squared."""
    for _step in range(STEPS):
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * u[1:-1, 1:-1]
        following = 2.0 * u[1:-1, 1:-1] - previous[1:-1, 1:-1] + courant[1:-1, 1:-1] * laplacian
        previous[1:-1, 1:-1] = u[1:-1, 1:-1]
        u[1:-1, 1:-1] = following


def _chemicals(rng, N, M, **_):
    return {"u": rng.uniform(0.5, 1, (N, M)), "v": rng.uniform(0, 0.3, (N, M)), "feed": 0.04, "kill": 0.06}


@kernel(
    _chemicals, tiny=dict(N=7, M=9, STEPS=3), S=dict(N=200, M=240, STEPS=12), M=dict(N=800, M=900, STEPS=20)
)
@dace.program
def gray_scott(u: dace.float64[N, M], v: dace.float64[N, M], feed: dace.float64, kill: dace.float64):
    """Euler steps of two chemicals that diffuse and react as U + 2V -> 3V."""
    for _step in range(STEPS):
        spread_u = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * u[1:-1, 1:-1]
        spread_v = v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:] - 4.0 * v[1:-1, 1:-1]
        reaction = u[1:-1, 1:-1] * v[1:-1, 1:-1] * v[1:-1, 1:-1]
        u[1:-1, 1:-1] += 0.16 * spread_u - reaction + feed * (1.0 - u[1:-1, 1:-1])
        v[1:-1, 1:-1] += 0.08 * spread_v + reaction - (feed + kill) * v[1:-1, 1:-1]


@kernel(tiny=dict(N=7, M=9), S=dict(N=720, M=1280), M=dict(N=2160, M=3840))
@dace.program
def sobel(image: dace.float32[N, M]):
    """The magnitude of the Sobel gradient, from its separable halves."""
    down = image[:-2, :] + 2 * image[1:-1, :] + image[2:, :]
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    horizontal = down[:, 2:] - down[:, :-2]
    vertical = across[2:, :] - across[:-2, :]
    return np.sqrt(horizontal * horizontal + vertical * vertical)


@kernel(
    lambda rng, **_: {"cx": 0.2, "cy": 0.3, "cz": 0.1},
    tiny=dict(N=4, M=5, K=7, STEPS=2),
    S=dict(N=48, M=56, K=64, STEPS=10),
    M=dict(N=128, M=144, K=160, STEPS=12),
)
@dace.program
def upwind_3d(q: dace.float64[N, M, K], cx: dace.float64, cy: dace.float64, cz: dace.float64):
    """First-order upwind advection by a steady wind with positive Courant numbers."""
    for _step in range(STEPS):
        q[1:, 1:, 1:] -= (
            cx * (q[1:, 1:, 1:] - q[:-1, 1:, 1:])
            + cy * (q[1:, 1:, 1:] - q[1:, :-1, 1:])
            + cz * (q[1:, 1:, 1:] - q[1:, 1:, :-1])
        )


@kernel(
    lambda rng, N, M, **_: {"board": rng.random((N, M)) < 0.35},
    tiny=dict(N=7, M=9, STEPS=2),
    S=dict(N=300, M=400, STEPS=16),
    M=dict(N=1200, M=1500, STEPS=24),
)
@dace.program
def game_of_life(board: dace.int32[N, M]):
    """Conway's rules, through the number of live cells in each 3 x 3 block."""
    for _step in range(STEPS):
        columns = board[:-2, :] + board[1:-1, :] + board[2:, :]
        block = columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:]
        board[1:-1, 1:-1] = np.where(block == 4, board[1:-1, 1:-1], (block == 3).astype(np.int32))
