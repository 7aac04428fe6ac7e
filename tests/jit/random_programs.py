"""Random NumPy functions. Each statement is tried on real arrays as it is drawn, so most of them run."""

import linecache
import re
import warnings
from random import Random

import numpy as np

DTYPES = ["float64"] * 5 + ["float32", "int64", "int32"] * 2
DTYPES += [
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "complex128",
    "complex64",
]

# A and B stand for arrays, S for a number, X for an axis, K for a small integer, I for a subscript and T for
# a type.
_WORDS = {
    "OP": "+ - * + - * / // % & | ^ < <= == != > >> <<",
    "UPDATE": "+ - * / // % & | ^",
    "UNARY": """negative abs sign square sqrt floor ceil trunc rint isnan isfinite isinf logical_not invert
        conj real imag positive signbit tanh arctan exp sin cos cbrt arcsinh log1p reciprocal deg2rad""",
    "BINARY": """maximum minimum fmax fmin add subtract multiply floor_divide remainder fmod logical_and
        logical_xor less equal hypot gcd heaviside logaddexp""",
    "REDUCE": "sum max min any all argmax argmin mean var std",
    "FOLD": "add multiply maximum minimum logical_or bitwise_and fmax",
    "S": "2 -3 0 1 0.5 -1.5 300 True s n np.float32(1.5) np.int8(3) 1j",
    "X": "0 -1 1 -2",
    "K": "0 1 2 -1 -2 3 n -n",
    "W": "0 1 2",
    "T": " ".join(f"np.{name}" for name in DTYPES if "int" not in name),
    "MODE": "'constant' 'edge' 'wrap' 'reflect' 'symmetric'",
    "KEEP": "True False",
    "PART": ": : 1: :-1 ::2 ::-1 1:-1 K: :K K:K:-1 K::3 K K None ... [0,-1]",
}
CHOICES = {name: words.split() for name, words in _WORDS.items()}
VALUES = """
    A OP B; A OP B; A OP B; A OP S; S OP A; A ** 2; A ** W; -A; ~A; abs(A); np.UNARY(A); np.UNARY(A)
    np.BINARY(A, B); np.BINARY(A, S); A[I]; A[I]; A[I]; A[I] OP B[I]; A.T; A.REDUCE();
    A[:2].prod(0); A.REDUCE(axis=X)
    np.REDUCE(A, axis=X, keepdims=KEEP); np.FOLD.reduce(A, X); np.FOLD.accumulate(A, X)
    np.BINARY.outer(A[I], B[I]); np.cumsum(A); A.cumsum(X); A.cumprod(X); np.where(A > S, A, B)
    np.where(A, S, B); np.clip(A, -1, 2); A.clip(B, S); A.astype(T); A.copy(); A.ravel(); A.flatten()
    A.reshape(-1); A.reshape(-1, 1); A.reshape(A.shape[::-1]); A.reshape(len(A), -1); np.swapaxes(A, X, X)
    np.flip(A, X); np.expand_dims(A, X); np.squeeze(A); np.roll(A, K, X); np.roll(A, K); np.pad(A, W, MODE)
    np.pad(A, (W, W)); np.diff(A, axis=X); np.diff(A, 2); np.concatenate((A, B), X)
    np.concatenate([A, B], None); np.stack([A, B], X); np.vstack((A, B)); np.hstack((A, B)); np.tile(A, W)
    np.tile(A, (2, W)); np.repeat(A, W, X); A.repeat(2); np.meshgrid(A, B)[W]; A @ B; A @ B.T; np.dot(A, B)
    np.outer(A, B); np.einsum('...i,...i->...', A, B); np.einsum('ij,kj->ik', A, B); np.einsum('ii->i', A)
    np.linalg.norm(A); np.linalg.norm(A, axis=X); np.triu(A, K); np.tril(A); np.diag(A); np.trace(A)
    A[A > S]; A[B > 0]; A[B > 0].sum(); A[A != 0] * B[A != 0]; A[B[I] > 0]; np.nonzero(A)[-1]
    A[np.arange(len(A))[::-1]]; A[..., np.arange(n) - 1]; A[(B > 0).astype(int) - 1]
    A[np.arange(len(A)), ..., K]; np.zeros_like(A); np.ones(A.shape, T); np.full_like(A, S)
    np.arange(A.size); np.eye(n, k=K); np.linspace(s, 3, len(A) + 2); np.array([A.flatten()[0], S])
    np.array([x.max() for x in A]); np.count_nonzero(A); np.nan_to_num(A); np.nansum(A, X)
    np.take(A, [0, -1], X); np.gradient(A, axis=X); np.average(A, X); sum(x for x in A if x.sum() > 0)
    np.searchsorted(np.arange(5), A); np.convolve(A, B[:2]); np.ptp(A); np.median(A)
    np.median(A, X, keepdims=KEEP); np.percentile(A, [10, 50], X); np.quantile(A, 0.75); A % B; A // B
    A % S; np.interp(A, np.arange(len(B)) - 2, B); np.interp(A, B, B, S); np.digitize(A, np.arange(3))
    np.correlate(A, B[:2], 'same'); np.select([A > 1, B < 0], [B, S], S); np.nanstd(A, X); np.nanmean(A)
    np.nanmax(A, X); np.dstack((A, B)); np.split(A, [K], X)[-1]; np.hanning(len(A))
    np.logspace(0, s, n + 1); np.triu_indices(len(A), K)[1]; np.cov(A)
    np.bincount((A > 0).ravel().astype(int)); np.histogram(A, 4)[0]; np.round(A, W); np.polyval(B[:4], A)
    np.trapezoid(A, axis=X); np.where(A[..., :3] > 0, B[..., :3], S)
    np.stack([np.where(A[..., 0] > 0, B[..., 0], 0), np.where(A[..., 1] > 0, B[..., 1], 0)], -1)
"""
_STORES = """
    A[I] = S; A[I] = B[I]; A[I] = A[I]; A[I] UPDATE= S; A[I] UPDATE= B[I]; A[I] UPDATE= A[I]; A UPDATE= B
    A[A > S] = S; A[B > 0] UPDATE= S; A[B > 0] = B[B > 0]; A[1:] = A[:-1]; A[:-1] += A[1:]; A[...] = A.T
    np.BINARY(A, B, out=A); np.UNARY(A, out=B); np.add(A, B, out=A, where=B > 0); A[[0, 0, -1]] UPDATE= S
    np.add.at(A, [0, 0, -1], S)
"""
STATEMENTS = [
    *(each.strip() for line in _STORES.splitlines() for each in line.split(";") if each.strip()),
    "for i in range(len(A)):\n    A[i] = A[i - 1] OP B[K]",
    "for i in range(1, len(A)):\n    A[i] UPDATE= A[:i].REDUCE(axis=0)",
    "for i in range(len(A) - 1, -1, -2):\n    A[i:i + 2] = B[(i + 1) % len(B)]",
    "NEW = 0\nfor x in A.ravel():\n    if x > S:\n        continue\n    NEW = NEW OP x",
    "NEW = A\nfor _ in range(n):\n    NEW = NEW OP B",
    "NEW = A.copy()\nother = B.copy()\nfor _ in range(n + 3):\n"
    "    NEW[1:] = other[:-1] + 1\n    NEW, other = other, NEW",
    "NEW = -1\nfor i, x in enumerate(A.flatten()):\n    if x > S:\n        NEW = i\n        break",
    "NEW, flat = 0, A.ravel()\nwhile NEW < A.size and flat[NEW] != S:\n    NEW += 1",
    "NEW = A if B.max() > S else A OP S",
    "NEW = A.flatten()[0]\nfor x in A.flatten():\n    NEW = max(NEW, x)",
    "if A.flatten()[K] > S:\n    A[I] = S\nelse:\n    B UPDATE= S",
]
_VALUES = [each.strip() for line in VALUES.splitlines() for each in line.split(";") if each.strip()]


def arguments(seed, stretch=0):
    """`stretch` lengthens the axes, and changes the values, but neither types nor layouts."""
    rng, numbers = Random(seed), np.random.default_rng([seed, stretch])
    sizes = [rng.choice((1, 2, 3, 4, 5, 5, 7, 9, 17, 40)) for _ in range(3)]
    sizes = sizes[:1] * 3 if rng.random() < 0.5 else sizes
    sizes = [min(sizes[0], 7) + min(stretch, 1) * (sizes[0] > 1), *(n + stretch * (n > 1) for n in sizes[1:])]
    sizes[0] *= rng.random() > 0.01

    def array():
        shape, dtype = sizes[-rng.choice((1, 1, 2, 2, 2, 3)) :], np.dtype(rng.choice(DTYPES))
        steps = [rng.choice((1, 2, -1)) if rng.random() < 0.2 else 1 for _ in shape]
        room = [abs(step) * n for step, n in zip(steps, shape, strict=True)]
        # Halves add up exactly in any order, so no comparison hangs on a rounding.
        values = numbers.integers(-6, 7, room) / (2 if dtype.kind in "fc" else 1)
        if dtype.kind == "c":
            values = values + 1j * numbers.integers(-2, 3, room)
        if dtype.kind == "f" and rng.random() < 0.25:
            values = np.where(
                numbers.random(room) < 0.15, numbers.choice([np.nan, np.inf, -np.inf], room), values
            )
        if dtype.kind in "iu":
            values = values.astype(int) * rng.choice((1, 1, 1, 21, 2 ** (8 * dtype.itemsize - 4)))
        return np.asarray(values.astype(dtype), order=rng.choice("CCCF"))[
            tuple(slice(None, None, n) for n in steps)
        ]

    a, roll = array(), rng.random()
    return (
        a,
        a if roll < 0.08 else a[::-1] if roll < 0.12 else array(),
        rng.choice((0.5, 2.0, -1.0)),
        rng.randint(1, 3),
    )


def _filled(template, rng, arrays, new):
    def word(found):
        if found[0] in ("A", "B", "NEW"):
            return chosen[found[0]]
        if found[0] == "I":
            return ", ".join(_filled("PART", rng, arrays, new) for _ in range(rng.choice((1, 1, 2, 3))))
        return _filled(rng.choice(CHOICES[found[0]]), rng, arrays, new) if found[0] in CHOICES else found[0]

    chosen = {"A": rng.choice([*arrays, arrays[-1]]), "B": rng.choice(arrays), "NEW": new}
    return re.sub(r"(?<!\w)(?<!\w\.)[A-Z]+\b|(?<=\.)[A-Z]{2,}\b", word, template)


def _run(lines, seed):
    values = dict(zip("absn", arguments(seed), strict=True), np=np)
    with warnings.catch_warnings(action="error"), np.errstate(all="ignore"):
        exec("\n".join(lines), values)
    return values


def source(seed):
    rng, lines, arrays, results = Random(-seed - 1), [], ["a", "b"], []
    wanted = rng.randint(1, 4)
    for _ in range(200):
        new = f"v{len(lines)}"
        template = f"NEW = {rng.choice(_VALUES)}" if rng.random() < 0.7 else rng.choice(STATEMENTS)
        line = _filled(template, rng, arrays, new)
        try:
            value = _run([*lines, line], seed).get(new)
        except (IndexError, ValueError):
            if rng.random() < 0.01:
                lines.append(line)
                break
            continue
        except Exception:
            continue
        if np.size(value) > 10**4:
            continue
        lines.append(line)
        arrays += [new] * isinstance(value, np.ndarray)
        results += [new] * (value is not None and (len(lines) == wanted or rng.random() < 0.5))
        if len(lines) == wanted:
            break
    body = "\n".join([*lines, f"return ({''.join(f'{name}, ' for name in results)})"])
    return "def f(a, b, s, n):\n    " + body.replace("\n", "\n    ") + "\n"


def function_of(text, name="f", **others):
    """As a notebook defines it."""
    file = f"<cell {hash(text)}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), values := {"np": np, "__name__": "cell", **others})
    return values[name]
