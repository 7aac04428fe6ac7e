"""`hotloop.jit` as people use it: guards, checks, what is left to Python, the cache, threads and forks."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotloop
from hotloop.dispatch import admission
from hotloop.importers.python import formulas
from tests.jit.kernels import assert_same
from tests.jit.random_programs import function_of

X = np.random.default_rng(0).random((60, 50))


def jitted(text, name="f", **options):
    return hotloop.jit(function_of(textwrap.dedent(text), name), **options)


@hotloop.jit
def blur(u, rate=0.25):
    return u[1:-1] + rate * np.tanh(u[2:] - 2 * u[1:-1] + u[:-2])


def test_one_compilation_serves_every_size_and_value():
    f = hotloop.jit(blur.py_func, cache=False)
    for shape, rate in (((60, 50), 0.1), ((3, 1), 2.0), ((700, 900), -1.0)):
        u = np.random.default_rng(0).random(shape)
        assert_same(f(u, rate), f.py_func(u, rate))
    assert f.compilations == 1


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda u: u[::-2, ::3],
        lambda u: u.astype(">f8"),
        lambda u: u[:0],
        lambda u: np.ma.masked_less(u, 0.5),
    ],
    ids=["fortran", "strided", "swapped", "empty", "masked"],
)
def test_other_arrays_give_numpys_result(change):
    blur(X)
    for _ in range(2):
        got, wanted = blur(change(X)), blur.py_func(change(X))
        assert_same(got, wanted)
        assert got.flags.f_contiguous == wanted.flags.f_contiguous


def test_arguments_that_overlap_or_are_read_only():
    f = jitted("def f(a, b):\n    a[1:] += np.sqrt(b[:-1])\n    a *= b")
    f(X.copy(), X)
    for second in (lambda a: a, lambda a: a[::-1], lambda a: a[:]):
        for _ in range(2):
            got, wanted = X.copy(), X.copy()
            f(got, second(got))
            f.py_func(wanted, second(wanted))
            assert_same(got, wanted)
    (frozen := X.copy()).flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        f(frozen, X)
    with pytest.raises(ValueError, match="broadcast"):
        f(X.copy(), X.T)


def test_globals_and_callees_are_guarded():
    f = jitted("""
        RATE, STEPS, TABLE = 0.5, 2, np.ones(50)
        def g(x): return x + 1
        def f(x): return g(x) * RATE + STEPS * TABLE
    """, strict=True)  # fmt: skip
    values = f.py_func.__globals__
    other = function_of("def g(x): return x - 1", "g")
    for change in ({}, {"RATE": 2.0}, {"STEPS": 3}, {"STEPS": 4}, {"TABLE": np.arange(50)}, {"g": other}):
        values.update(change)
        for _ in range(2):
            assert_same(f(X), f.py_func(X))


def test_side_effects_happen_once_and_in_order(capsys, monkeypatch):
    monkeypatch.setattr(admission, "_FAST_ENOUGH", 0)  # Parts this small are level with NumPy.
    f = jitted("""
        def smooth(x):
            return np.fft.irfft(np.fft.rfft(2 * x) * 0.5) + 1
        def f(x, rng, log):
            for step in range(3):
                x += np.sin(x) * rng.random(x.shape) - x.mean()
                print(step, f"{x.sum():.6f}")
                log.append(x.max() + step)
                if step == 1:
                    continue
                x[:] = smooth(x) ** 2
            return np.sort(x * x)[:, 0] + 1
    """)

    def run(function):
        x, log = X.copy(), []
        return function(x, np.random.default_rng(1), log), x, log, capsys.readouterr().out

    wanted = run(f.py_func)
    assert_same(run(f), wanted)
    assert_same(run(f), wanted)
    found = f.explain(X, np.random.default_rng(1), [])
    assert len(found.kernels) >= 3
    assert {each.line for each in found.left} >= {3, 6, 7, 8, 12}


def test_strict_points_at_the_line():
    f = jitted("def g(x):\n    return np.fft.fft(x)\ndef f(x):\n    return g(x + 1)", strict=True)
    for _ in range(2):
        with pytest.raises(
            hotloop.HotloopError, match=r":2: `f` cannot be compiled whole: `fft`.*\n    return np.fft"
        ):
            f(X)


@pytest.mark.parametrize(
    "text",
    [
        "def f(x):\n    yield x + 1",
        "def f(x):\n    y = x + 1\n    return [locals()['y']]",
        "def f(x):\n    try:\n        y = x + 1\n        y[1000]\n"
        "    except IndexError:\n        return [y * 2]",
        "def f(x):\n    y = x + 1\n    g = lambda: y\n    print(end='')\n    y = y * 2\n    return [g() + 1]",
        "def f(x):\n    global z\n    z = x + 1\n    print(end='')\n    return [z * 2]",
        "def f(x, n=9):\n    return [x] if n == 0 else f(x * 2, n - 1)",
        "def f(x):\n    found = []\n    for row in x:\n        found.append(row.sum() + 1)\n    return found",
    ],
)
def test_no_function_is_refused(text):
    f = jitted(text)
    for _ in range(2):
        assert_same(list(f(X)), list(f.py_func(X)))


def test_a_function_without_source_runs_as_python():
    f = hotloop.jit(eval("lambda x: x + 1"))
    assert_same(f(X), X + 1)
    assert "source" in f.explain(X).left[0].reason


def test_a_wrong_kernel_is_not_used(monkeypatch):
    monkeypatch.setitem(formulas._PLAIN, "sin", "cos")
    f = jitted("def f(x):\n    x += np.sin(x)", cache=False)
    for _ in range(2):
        f(x := X.copy())
        assert_same(x, X + np.sin(X))
    assert "where Python gives" in f.explain(X).left[0].reason


def test_a_slower_kernel_is_not_used():
    f = jitted("def f(x):\n    return x.any()", cache=False)
    assert f(x := np.ones(10**7, bool))
    assert "times NumPy's speed" in f.explain(x).left[0].reason


@pytest.mark.slow
def test_a_long_call_is_checked_on_smaller_arguments():
    f = jitted("""
        def f(x):
            total = 0.0
            for i in range(len(x)):
                for j in range(len(x)):
                    total += np.hypot(x[i], x[j])
            return total
    """)
    x = np.linspace(0, 1, 4000)
    lengths = set()
    sys.setprofile(
        lambda frame, *_: frame.f_code is f.py_func.__code__ and lengths.add(len(frame.f_locals["x"]))
    )
    try:
        assert f(x) == pytest.approx(np.hypot.outer(x, x).sum())
    finally:
        sys.setprofile(None)
    assert 0 < max(lengths) < len(x)


def test_methods_keywords_and_pickling():
    class Model:
        rate = 2.0

        @hotloop.jit(strict=True)
        def scaled(self, x, *, shift=0):
            return self.rate * blur(x) + shift

    for shift in (0, 1.5):
        assert_same(Model().scaled(X, shift=shift), 2 * blur.py_func(X) + shift)
    assert pickle.loads(pickle.dumps(blur)) is blur
    assert blur.__name__ == "blur"


def test_threads_may_share_a_function_and_an_array():
    f = jitted("def f(out, x, i):\n    out[i] = np.exp(x[i]) + i", cache=False)
    out = np.zeros_like(X)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: f(out, X, i), range(len(X))))
    assert_same(out, np.exp(X) + np.arange(len(X))[:, None])


def test_a_call_releases_the_gil():
    f = jitted("def f(x, n):\n    for _ in range(n):\n        x[0] = np.sin(x[0] + 1)")
    f(x := np.zeros(1), 1000)
    (thread := threading.Thread(target=f, args=(x, 5 * 10**6))).start()
    turns = 0
    while thread.is_alive():
        turns += 1
        time.sleep(0.001)
    assert turns > 5


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_do_not_hang():
    large = np.random.default_rng(0).random((600, 600))
    blur(large), blur(large)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for got in pool.map_async(blur, [large, large]).get(60):
            assert_same(got, blur.py_func(large))


def test_scalar_code_between_list_operations_goes_back_to_plain_python():
    f = jitted(
        """
        def f(x):
            stack = []
            for value in x:
                stack.append(value * 2)
                while len(stack) > 1 and abs(stack[-1] - stack[-2]) < 0.3:
                    stack.append(stack.pop() + stack.pop())
            return len(stack)
    """,
        cache=False,
    )
    assert {f(X.ravel()) for _ in range(33)} == {f.py_func(X.ravel())}
    assert f._family and not any(each.is_useful for each in (f, *f._family))
    assert sum(each.compilations for each in f._family) < 30


def test_a_part_that_lost_on_a_tiny_call_is_tried_again_on_a_large_one(monkeypatch):
    f = jitted("def f(x):\n    return np.sort(x * 2 + 1)", cache=False)
    monkeypatch.setattr(admission, "_FAST_ENOUGH", np.inf)
    f(X[0]), f(X[0])
    assert not f.is_useful
    monkeypatch.setattr(admission, "_FAST_ENOUGH", 0)
    assert_same(f(large := np.tile(X.ravel(), 99)), f.py_func(large))
    assert f.is_useful and not any("speed" in reason for reason in f.reasons)


FORKING = """\
import faulthandler, multiprocessing, threading, time
import numpy as np
import hotloop

@hotloop.jit(cache=False)
def f(x):
    return np.roll(x, 1) * x + 3

def work():
    faulthandler.dump_traceback_later(90, exit=True)
    f(np.ones(99))

threading.Thread(target=f, args=(np.ones(99),)).start()
time.sleep(0.05)
(child := multiprocessing.get_context("fork").Process(target=work)).start()
child.join()
assert child.exitcode == 0
"""


def test_a_fork_during_another_threads_first_call_does_not_hang(tmp_path):
    (tmp_path / "main.py").write_text(FORKING)
    subprocess.run([sys.executable, tmp_path / "main.py"], check=True)


SCRIPT = """\
import os, sys
import numpy as np
import hotloop
from helper import inner

@hotloop.jit
def f(x):
    return inner(x) * 2 + np.cos(x)

before = len(os.listdir("/proc/self/task"))
total = round(f(np.zeros(99)).sum())
print(total, f.compilations, "islpy" in sys.modules, len(os.listdir("/proc/self/task")) - before)
"""


def test_the_cache_serves_a_new_process_until_a_callee_changes(tmp_path):
    def run(**variables):
        done = subprocess.run(
            [sys.executable, "-B", "main.py"],
            cwd=folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout.strip(), done.stderr

    (folder := tmp_path / "über uns").mkdir()
    (folder / "main.py").write_text(SCRIPT)
    (folder / "helper.py").write_text("def inner(x):\n    return x + 1\n")
    assert run() == ("297 1 True 0", "")
    (folder / "main.py").write_bytes(("\ufeff# Moved.\n" + SCRIPT).replace("\n", "\r\n").encode())
    assert run() == ("297 0 False 0", "")
    (folder / "helper.py").write_text("def inner(x):\n    return x - 1\n")
    assert run() == ("-99 1 True 0", "")
    assert run(HOTLOOP_DISABLE_JIT="1") == ("-99 0 False 0", "")
    printed, warned = run(CC="no-such-compiler")
    assert printed == "-99 0 False 0" and warned.count("No working C compiler") == 1


def test_tune_changes_no_argument_and_its_winner_is_kept():
    text = "def f(a, b):\n    for _ in range(20):\n        a[1:] = 0.5 * (b[1:] + b[:-1])\n"
    text += "        b[:] = np.sqrt(a)"
    a, b = X.copy(), X.copy()
    (tuned,) = jitted(text).tune(a, b, budget=2).kernels
    assert tuned.candidates >= 1 and (a == X).all() and (b == X).all()
    later, wanted = jitted(text), (X.copy(), X.copy())
    later(a, b), later.py_func(*wanted)
    assert_same((a, b), wanted)
    assert later.explain(a, b).kernels[0].is_tuned and not later.compilations


def test_a_short_stretch_between_other_code_starts_no_threads_even_after_tune():
    f, x = jitted("def f(x):\n    return np.fft.fft(np.exp(np.sin(x) * x) + x * x)"), np.linspace(0, 1, 8000)
    assert_same(f(x), f.py_func(x))
    f.tune(x, budget=1)
    (kernel,) = f.explain(x).kernels
    assert kernel.nests and all(nest.threads.startswith("no") for nest in kernel.nests)


def test_a_kernel_whose_threads_only_share_a_reduction_gets_a_threshold_for_them(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(admission, "THREAD_THRESHOLDS", (10**9,))
    monkeypatch.setattr(admission, "_SHORT_S", float("inf"))
    f, x = jitted("def f(x):\n    return np.sum(np.exp(x) * x)"), np.linspace(0, 1, 10**5)
    assert_same(f(x), f.py_func(x))
    variant = f.find((x,), {})[0].variant
    assert "split_reduction" in variant.schedule and "parallelize" not in variant.schedule
    assert variant.least_threaded_work == 10**9


def test_explain_names_the_dependence_and_escapes_the_source(monkeypatch):
    monkeypatch.setattr(admission, "THREAD_THRESHOLDS", admission.THREAD_THRESHOLDS[:1])
    f = jitted("""
        def f(x):
            y = np.sqrt(x) * 2
            for i in range(1, len(x)):
                y[i] = 0.5 * y[i - 1] + x[i]
            return str(y[-1] > 0) + "<b>"
    """)
    found = f.explain(np.ones(10**5))
    nests = {nest.lines[0][1]: nest for nest in found.kernels[0].nests}
    assert (nests[3].simd, nests[3].threads) == (
        "yes",
        "yes" if found.threads > 1 else "no: one thread is allowed",
    )
    assert nests[5].simd.startswith("no: each iteration needs") and nests[5].flops == 2 * (10**5 - 1)
    page = found._repr_html_()
    assert "<svg" in page and "&lt;b&gt;" in page and "<b>" not in page
    assert "`str` is not compiled" in str(found)
