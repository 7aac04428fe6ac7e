"""The traits of array programs that a workload profile counts, with the generator's default weights."""


def _group(prefix: str, **weights: float) -> dict[str, float]:
    return {f"{prefix}.{name}": weight for name, weight in weights.items()}


GROUPS: dict[str, dict[str, float]] = {
    "nest": _group("nest", elementwise=36, stencil=18, reduction=16, contraction=13, recurrence=10,
                   normalisation=7),
    "depth": {"depth.1": 15, "depth.2": 45, "depth.3": 27, "depth.4": 9, "depth.5": 4},
    "rank": {"rank.1": 12, "rank.2": 56, "rank.3": 24, "rank.4": 8},
    "extent": {f"extent.{2**power}": weight for power, weight in enumerate(
        (2, 3, 4, 8, 13, 16, 17, 14, 10, 6, 3, 2, 1, 1, 0, 0, 0, 0, 0, 0), start=1)},
    "access": _group("access", identity=52, transposed=11, broadcast=19, shifted=10, strided=4, reversed=2,
                     indirect=2),
    "dtype": _group("dtype", f32=34, f64=54, i32=8, i64=4),
    "workingSet": _group("workingSet", l1=8, l2=42, l3=47, memory=3),
    "float": _group("arith", addf=30, subf=15, mulf=27, divf=5, negf=1, maximumf=3, minimumf=2, select=4)
    | _group("math", absf=2, sqrt=3, exp=3, log=1, tanh=1.5, sin=1, cos=1, powf=0.5),
    "integer": _group("arith", addi=32, subi=14, muli=20, divsi=3, remsi=3, andi=5, ori=3, xori=6, shrsi=4,
                      maxsi=5, minsi=5),
    "loop": {"scf.parallel": 55, "scf.for": 33, "affine.for": 12},
}  # fmt: skip
"""Weights, relative within their group."""
