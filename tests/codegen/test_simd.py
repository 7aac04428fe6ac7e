"""Code on vectors gives the same bits as scalar code, at every width and at special values.

HOTLOOP_TEST_VECTORS=2000 has `make release-check` draw that many loops.
"""

import os
import shutil
import subprocess
from random import Random

import numpy as np
import pytest

from hotloop.codegen.c.kernel import write_kernel
from hotloop.codegen.sdfg import emit
from hotloop.measure.build import build
from hotloop.measure.c_source import c_source
from hotloop.measure.call import call
from hotloop.tree.text import show_tree
from tests.schedule.checks import applied
from tests.tree.notation import tree_of

LOOPS, BATCH, SIZE = int(os.environ.get("HOTLOOP_TEST_VECTORS", 36)), 12, 203
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 2.0**40, -(2.0**-40)]


def random_loop(rng):
    real = rng.choice(("float32", "float64"))
    pair, whole = (
        {"float32": "complex64", "float64": "complex128"}[real],
        rng.choice(("int32", "int64", "uint32")),
    )

    def one(forms, leaves, depth):
        if depth <= 0 or rng.random() < 0.2:
            return rng.choice(leaves)
        form = rng.choice(forms)
        for letter, part in {"@r": number, "@c": complex_number, "@i": integer, "@b": test}.items():
            while letter in form:
                form = form.replace(letter, part(depth - 1), 1)
        return f"({form})"

    def number(depth):
        forms = [
            "@r + @r",
            "@r - @r",
            "@r * @r",
            "@r / @r",
            "-@r",
            "abs(@r)",
            "sqrt(@r)",
            "@r ** 3",
            "floor(@r)",
        ]
        forms += ["min(@r, @r)", "max(@r, @r)", "minimum(@r, @r)", "@r if @b else @r", "real(@c)", "imag(@c)"]
        forms += [f"{real}(@i)", f"{real}(@b)", f"{real}(float64(@r) * 0.1)"]
        return one(
            forms, ["s", "x[i]", "x[0]", "x[at[i]]", "x[N - 1 - i]", "a[i, 1]", f"{real}(-0.0)"], depth
        )

    def complex_number(depth):
        forms = [
            "@c + @c",
            "c[i] * c[at[i]]",
            "@c * @r",
            "@r - @c",
            "@c + @r",
            "@c / @r",
            "conj(@c)",
            "@c if @b else @c",
        ]
        return one(forms, ["z", "c[i]", "c[0]", "c[at[i]]"], depth)

    def integer(depth):
        forms = ["@i + @i", "@i * @i", "-@i", "abs(@i)", "min(@i, @i)", "@i ^ @i", "@i if @b else @i"]
        return one(
            [*forms, f"@i >> {whole}(1)"],
            ["n", f"{whole}(at[i])", f"{whole}(i)", f"{whole}(2147483647)"],
            depth,
        )

    def test(depth):
        forms = [
            "@r < @r",
            "@r != @r",
            "@r >= @r",
            "@i > @i",
            "@b and @b",
            "@b or @b",
            "not @b",
            "isfinite(@r)",
        ]
        return one([*forms, f"abs(@c) > {real}(1.2345)"], ["m[i]", "(x[i] > x[0])"], depth)

    def body(indent, depth):
        for _ in range(rng.randint(1, 3)):
            if (roll := rng.random()) < 0.25 and depth:
                yield f"{indent}if {test(2)}"
                yield from body(indent + "  ", depth - 1)
                yield from [f"{indent}else", *body(indent + "  ", depth - 1)] if roll < 0.12 else ()
            elif roll < 0.4 and depth:
                yield f"{indent}k{depth} = 0"
                yield f"{indent}while k{depth} < at[i] % 4 and {test(1)}"
                yield f"{indent}  k{depth} = k{depth} + 1"
                yield from body(indent + "  ", depth - 1)
            else:
                target, value = rng.choice(
                    (("s", number), ("z", complex_number), ("n", integer), ("y[i]", number), ("m[i]", test))
                )
                yield f"{indent}{target} = {value(2)}"

    start, end = (
        ["s = x[i]", "z = c[i]", "n = at[i]", "k1 = 0", "k2 = 0"],
        ["u[i] = s", "v[i] = z", "w[i] = n"],
    )
    text = "\n  ".join(["for i in 0:N", *start, *body("", 2), *end])
    arrays = dict.fromkeys("xyu", f"{real}[N]") | dict.fromkeys("cv", f"{pair}[N]")
    scalars = {"s": real, "z": pair, "n": whole, "k1": "int64", "k2": "int64"}
    arrays |= {name: f"temporary {dtype}" for name, dtype in scalars.items()}
    return tree_of(text, a=f"{real}[N, 2]", at="int64[N]", m="bool[N]", w=f"{whole}[N]", **arrays)


def inputs(tree, seed):
    """Products of two of them are exact, since GCC fuses those of complex numbers in its own vectors."""
    rng, found = np.random.default_rng(seed), {}
    for name, array in ((name, array) for name, array in tree.arrays.items() if array.role == "argument"):
        found[name] = values = np.zeros((SIZE, 2)[: len(array.shape)], array.dtype)
        parts = values.view(values.real.dtype)
        if parts.dtype.kind == "f":
            is_special = rng.random(parts.shape) < 0.15
            parts[:] = np.where(
                is_special, rng.choice(SPECIAL, parts.shape), (64 * rng.normal(size=parts.shape)).round() / 64
            )
        else:
            values[:] = rng.integers(0, 2 if name == "m" else SIZE, SIZE)
    return found


def assert_same_bits(tree, seed, scalar, vector):
    wanted, got = (call(binary, inputs(tree, seed), {"N": SIZE}) for binary in (scalar, vector))
    for name in wanted:
        a, b = (each[name].view(each[name].real.dtype) for each in (got, wanted))
        np.testing.assert_array_equal(a, b, f"{name} of\n{show_tree(tree)}")
        if a.dtype.kind == "f":
            np.testing.assert_array_equal(np.signbit(a[b == 0]), np.signbit(b[b == 0]), show_tree(tree))


def drawn(first):
    trees = [random_loop(Random(seed)) for seed in range(first, first + BATCH)]
    return trees, [applied("simd(i, 16)", tree) for tree in trees]


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(n, marks=[pytest.mark.slow] * (n > 0) + [pytest.mark.release] * (n > 24))
        for n in range(0, LOOPS, BATCH)
    ],
)
def test_random_loops_in_c(first, monkeypatch):
    monkeypatch.setattr("hotloop.codegen.c.vector_bytes", lambda _: (32, 64, 16)[first // BATCH % 3])
    trees, changed = drawn(first)
    sources = [c_source(tree) for tree in changed]
    assert sum("hl_v0" in str(source.c) for source in sources) > 0.8 * BATCH
    for seed, (tree, *pair) in enumerate(
        zip(trees, build(list(map(c_source, trees))), build(sources), strict=True)
    ):
        assert_same_bits(tree, seed, *pair)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, max(LOOPS // 10, 1), BATCH))
def test_random_loops_in_sdfgs(first, build_sdfgs):
    trees, changed = drawn(first)
    binaries = build(list(map(c_source, trees))), build_sdfgs(list(map(emit, changed)), saved=True)
    for seed, (tree, *pair) in enumerate(zip(trees, *binaries, strict=True)):
        assert_same_bits(tree, seed, *pair)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang-21"])
@pytest.mark.parametrize("cpu, width", [("x86-64", 32), ("skylake-avx512", 64), ("haswell", 32)])
def test_the_code_builds_for_other_processors(compiler, cpu, width, monkeypatch, require):
    require(shutil.which(compiler) and os.uname().machine == "x86_64", f"needs {compiler} on x86-64")
    monkeypatch.setattr("hotloop.codegen.c.vector_bytes", lambda _: width)
    text = "for i in 0:N\n  y[i] = muladd(sqrt(x[i]), exp(x[i]), max(x[i], 1))\n  w[i] = min(w[i], int32(9))"
    plain = tree_of(text, x="float32[N]", y="float32[N]", w="int32[N]")
    for tree in (
        *drawn(0)[1][:4],
        *(applied(f"vector_math; {s}", plain) for s in ("simd(i, 16)", "align(i, 1)")),
    ):
        command = [compiler, f"-march={cpu}", "-O1", "-w", "-c", "-x", "c", "-", "-o", os.devnull]
        done = subprocess.run(command, input=write_kernel(tree, None).source, capture_output=True, text=True)
        assert not done.returncode, done.stderr[:2000]
