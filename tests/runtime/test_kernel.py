"""`kernel.c`: from Python without DaCe, and from C and C++ programs."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotloop
from hotloop.runtime.compiler import FLAGS
from hotloop.search.outputs import foreign_kernel, write_all

SOURCE = """\
import dace
import numpy as np

N = dace.symbol("N", dace.int64)


@dace.program
def smooth(x: dace.float64[N], y: dace.float64[N], weight: dace.float32, shift: dace.int8):
    inner = x[:-2] + x[2:]
    for cell in range(1, N - 1):
        y[cell] = weight * inner[cell - 1] + x[cell - 1] + shift
    return y * 2
"""


def expected(x, y, weight, shift):
    inner = x[:-2] + x[2:]
    for cell in range(1, len(x) - 1):
        y[cell] = np.float32(weight) * inner[cell - 1] + x[cell - 1] + shift
    return y * 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("kernel")
    (home / "prógram.py").write_text(SOURCE)
    hotloop.tune(
        f"{home}/prógram.py:smooth", home, symbols={"N": 300_000}, mode="model", max_candidates=1, threads=2
    )
    return home


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True, timeout=60
    )


@pytest.mark.slow
def test_loading_imports_no_library_but_numpy(folder):
    code = f"""
import sys
before = set(sys.modules)
import hotloop, numpy as np
print(hotloop.load({str(folder)!r})(np.ones(4), np.zeros(4), 0.5, 1).tolist())
print(sorted({{name.partition(".")[0] for name in set(sys.modules) - before}} - set(sys.stdlib_module_names)))
"""
    assert python(code).stdout.splitlines() == ["[0.0, 6.0, 6.0, 0.0]", "['hotloop', 'numpy']"]


def test_repeated_calls_see_every_change_of_their_arguments(folder):
    smooth, rng = hotloop.load(folder), np.random.default_rng(0)
    for _ in range(300):
        size, step = rng.choice((3, 9)), rng.choice((1, 1, 2))
        x, y = rng.random(size * step)[::step], rng.random(size)
        weight = rng.choice([0.5, -0.0, 3, np.float32(0.3), np.inf, 1e-40, np.int64(2), None])
        weight, shift = (
            rng.random() if weight is None else weight,
            [int, np.int64][rng.integers(2)](rng.integers(-9, 9)),
        )
        wanted = expected(x, y.copy(), weight, shift)
        call = rng.integers(3)
        keywords = [{}, {"weight": weight, "shift": shift}, {"shift": shift, "weight": weight}][call]
        np.testing.assert_allclose(smooth(x, y, *(() if call else (weight, shift)), **keywords), wanted)
        np.testing.assert_allclose(2 * y, wanted)


def test_a_repeated_call_still_refuses_what_does_not_fit(folder):
    smooth, x, y = hotloop.load(folder), np.ones(5), np.ones(5)
    smooth(x, y, 0.5, 1)
    for weight, shift in ((1e300, 1), (1e-300, 1), (0.5, 128), (0.5, 2**70), (0.5, 1.5)):
        with pytest.raises(hotloop.HotloopError, match=r"does not fit|too large"):
            smooth(x, y, weight, shift)
    y.flags.writeable = False
    with pytest.raises(hotloop.HotloopError, match="read-only"):
        smooth(x, y, 0.5, 1)


def test_a_repeated_call_notices_overlap(folder):
    smooth, memory = hotloop.load(folder), np.arange(12.0)
    smooth(np.arange(12.0)[:-1], np.arange(12.0)[1:], 0.5, 1)
    wanted = expected((copy := memory.copy())[:-1], copy[1:], 0.5, 1)
    np.testing.assert_array_equal(smooth(memory[:-1], memory[1:], 0.5, 1), wanted)


def test_threads_call_it_at_once(folder):
    smooth = hotloop.load(folder)
    with ThreadPoolExecutor(4) as pool:
        sums = list(
            pool.map(lambda n: smooth(np.full(50_000, n / 1), np.zeros(50_000), 1.0, 0).sum(), range(60))
        )
    assert sums == [6.0 * n * 49_998 for n in range(60)]


def test_a_forked_child_can_call_it(folder):
    assert "omp parallel" in (folder / "kernel.c").read_text()
    python(f"""
import os, signal, hotloop, numpy as np
smooth, x = hotloop.load({str(folder)!r}), np.ones(300_000)
total = smooth(x, x * 0, 0.5, 1).sum()
if not (child := os.fork()):
    signal.alarm(20)
    os._exit(int(smooth(x, x * 0, 0.5, 1).sum() != total))
assert os.waitpid(child, 0)[1] == 0 and smooth(x, x * 0, 0.5, 1).sum() == total
""")


def test_an_edited_sdfg_runs_as_edited(folder, tmp_path):
    text = (folder / "tuned.sdfg").read_text()
    document = json.loads(text)
    document["attributes"]["name"] = "renamed"
    (tmp_path / "tuned.sdfg").write_text(json.dumps(document))
    assert hotloop.load(tmp_path).__name__ == "renamed"


def test_the_source_has_the_users_names_and_lines(folder):
    source = (folder / "kernel.c").read_text()
    assert "for (int64_t cell = " in source and "prógram.py:11: y[cell] = weight * inner[cell - 1]" in source


@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++"])
def test_a_c_program_uses_it(folder, tmp_path, compiler, require):
    require(shutil.which(compiler), f"{compiler} is not installed")
    (tmp_path / "main.c").write_text("""
#include <stdio.h>
#include "kernel.h"
int main(void) {
    double x[4] = {1, 1, 1, 1}, y[4] = {0}, result[4] = {0};
    const char *error = tuned_smooth(x, y, 0.5f, 1, result, 4);
    tuned_smooth_release();
    printf("%g %g %d", y[1], result[2], !error);
    puts(tuned_smooth(x, y, 0.5f, 1, x, 4));
}
""")
    own = [
        compiler.replace("g++", "gcc"),
        *FLAGS,
        "-Wall",
        "-Wno-unused",
        "-Werror",
        "-c",
        folder / "kernel.c",
    ]
    subprocess.run(own, cwd=tmp_path, check=True)
    subprocess.run(
        [compiler, "-I", folder, "main.c", "kernel.o", "-fopenmp", "-lm"], cwd=tmp_path, check=True
    )
    assert (
        subprocess.check_output([tmp_path / "a.out"], text=True) == "3 6 1a result overlaps another array\n"
    )


def test_a_kernel_that_the_user_has_edited_is_left_alone(tmp_path):
    kernel = {"kernel.c": "int é;\n", "kernel.h": "\n"}
    write_all(tmp_path, {}, kernel)
    write_all(tmp_path, {}, {})
    assert not os.listdir(tmp_path)
    write_all(tmp_path, {}, kernel)
    (tmp_path / "kernel.c").write_text(edited := "/* mine */\n" + (tmp_path / "kernel.c").read_text())
    for later in (kernel, {}):
        write_all(tmp_path, {}, later)
        assert (tmp_path / "kernel.c").read_text() == edited and (tmp_path / "kernel.h").exists()
    assert "left alone" in foreign_kernel(tmp_path)[0]
