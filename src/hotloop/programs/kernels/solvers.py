"""Direct and iterative solvers."""

import dace
import numpy as np

from hotloop.programs.bundled import kernel

B, N, STEPS = map(dace.symbol, ("B", "N", "STEPS"))


def _positive_definite(rng, N, **_):
    factor = rng.standard_normal((N, N))
    return {"A": factor @ factor.T / N + np.eye(N)}


@kernel(_positive_definite, tiny=dict(N=7, STEPS=3), S=dict(N=800, STEPS=15), M=dict(N=3000, STEPS=20))
@dace.program
def conjugate_gradient(A: dace.float64[N, N], b: dace.float64[N]):
    """A fixed number of steps towards the solution of A x = b, for a positive definite A."""
    x = np.zeros_like(b)
    residual = np.copy(b)
    direction = np.copy(b)
    for _step in range(STEPS):
        image = A @ direction
        before = np.dot(residual, residual)
        length = before / np.dot(direction, image)
        x += length * direction
        residual -= length * image
        direction[:] = residual + np.dot(residual, residual) / before * direction
    return x


@kernel(
    lambda rng, B, N: {"diagonal": rng.uniform(3, 4, (B, N))},
    tiny=dict(B=5, N=7),
    S=dict(B=1000, N=300),
    M=dict(B=5000, N=1000),
)
@dace.program
def tridiagonal_batch(
    lower: dace.float64[B, N], diagonal: dace.float64[B, N], upper: dace.float64[B, N], x: dace.float64[B, N]
):
    """Thomas's algorithm on one system per row. x holds the right-hand sides, then the solutions."""
    pivot = np.copy(diagonal)
    for i in range(1, N):
        factor = lower[:, i] / pivot[:, i - 1]
        pivot[:, i] -= factor * upper[:, i - 1]
        x[:, i] -= factor * x[:, i - 1]
    x[:, N - 1] /= pivot[:, N - 1]
    for i in range(N - 2, -1, -1):
        x[:, i] = (x[:, i] - upper[:, i] * x[:, i + 1]) / pivot[:, i]


@kernel(_positive_definite, tiny=dict(N=7), S=dict(N=300), M=dict(N=900))
@dace.program
def ldl_factor(A: dace.float64[N, N]):
    """A = L D L' in place: D ends up on the diagonal and L below it."""
    for k in range(N - 1):
        for i in range(k + 1, N):
            A[i, k + 1 : i + 1] -= A[i, k] / A[k, k] * A[k + 1 : i + 1, k]
        A[k + 1 :, k] /= A[k, k]


@kernel(
    lambda rng, N, **_: {"mean": rng.uniform(0, 2 * np.pi, N), "eccentricity": rng.uniform(0, 0.7, N)},
    tiny=dict(N=11, STEPS=3),
    S=dict(N=60000, STEPS=6),
    M=dict(N=1000000, STEPS=6),
)
@dace.program
def kepler(mean: dace.float64[N], eccentricity: dace.float64[N]):
    """Newton's method on Kepler's equation, E - e sin E = M, for many orbits."""
    anomaly = np.copy(mean)
    for _step in range(STEPS):
        anomaly -= (anomaly - eccentricity * np.sin(anomaly) - mean) / (1.0 - eccentricity * np.cos(anomaly))
    return anomaly
