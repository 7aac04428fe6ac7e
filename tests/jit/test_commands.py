"""The rest of hotloop takes plain functions too."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import hotloop
from hotloop.dispatch.commands import explain_call
from hotloop.experiment.workflow.functions import function_table
from hotloop.programs.functions import is_plain, load_call

SOURCE = """\
import numpy as np

def spread(x, scale=1.0):
    return scale * np.std(np.exp(x), axis=0)

def inputs():
    return np.random.default_rng(0).random((300, 200))
"""
X = np.random.default_rng(1).random((300, 200))


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "mes données" / "spread.py").parent.mkdir()
    path.write_text(SOURCE.replace("\n", "\r\n"), encoding="utf-8-sig")
    return path


@pytest.mark.slow
def test_a_tuned_function_is_used_from_the_cache_and_from_its_folder(file, tmp_path):
    np.savez(tmp_path / "args.npz", x=X, scale=2.0)
    result = hotloop.tune(f"{file}:spread", tmp_path / "out", inputs=tmp_path / "args.npz", max_candidates=2)
    (stored,) = json.loads((tmp_path / "out" / "function.json").read_text())["kernels"]
    assert explain_call(load_call(f"{file}:spread", inputs={"x": X, "scale": 3.0})).kernels[0].is_tuned
    loaded = hotloop.load(tmp_path / "out")
    for function in (result, loaded, loaded):
        np.testing.assert_allclose(function(X, 3.0), 3 * np.exp(X).std(axis=0))
    assert loaded.find((X, 3.0), {})[0].variant.schedule == stored["schedule"]

    file.write_text(SOURCE.replace("np.exp(x)", "x"))
    np.testing.assert_allclose(hotloop.load(tmp_path / "out")(X, 3.0), 3 * X.std(axis=0))

    (moved := tmp_path / "moved").mkdir()
    for folder in (tmp_path / "out", file.parent):
        np.testing.assert_allclose(
            hotloop.load(folder.rename(moved / folder.name).with_name("out"))(X), X.std(0)
        )
    (path := moved / "out" / "function.json").write_text(
        path.read_text().replace('"schedule": "', '"schedule": "((')
    )
    with pytest.raises(hotloop.HotloopError, match=r"function\.json: .*not an action"):
        hotloop.load(path)


def test_explain_names_fused_lines_and_a_recurrence():
    def smooth(x, a):
        scaled = np.exp(x) * a
        out, last = scaled + 1, 0.0
        for i in range(len(x)):
            last = a * out[i] + (1 - a) * last
            out[i] = last
        return out

    nests = hotloop.jit(smooth).explain(X.ravel(), 0.1).kernels[0].nests
    assert {number - smooth.__code__.co_firstlineno for each in nests for _, number in each.lines} >= {
        1,
        2,
        4,
    }
    assert nests[-1].simd == "no: each iteration needs an earlier one's `last`"


def test_explain_judges_a_contraction_by_its_hottest_loop():
    def widest(a, b):
        return np.minimum(a[:, :, None], b[None]).max(axis=1)

    a = np.random.default_rng(0).integers(-99, 99, (128, 128), dtype=np.int8)
    found = hotloop.jit(widest).explain(a, a.T.copy())
    assert "contraction" in str(found)
    assert max(found.kernels[0].nests, key=lambda nest: nest.seconds).simd == "yes"


def test_a_disabled_function_stays_so_and_missing_arguments_are_an_error(monkeypatch):
    monkeypatch.setenv("HOTLOOP_DISABLE_JIT", "1")
    function = hotloop.jit(lambda x: np.exp(x) + 1)
    assert "HOTLOOP_DISABLE_JIT" in str(function.explain(X)) and not function.tune(X).kernels
    assert function.compilations == 0
    with pytest.raises(TypeError, match="missing a required argument: 'x'"):
        function.explain()


def test_threads_are_set_for_the_command_alone(file):
    before = os.environ.get("OMP_NUM_THREADS")
    assert explain_call(load_call(f"{file}:spread", {"scale": 2.0}), 1).threads == 1
    assert os.environ.get("OMP_NUM_THREADS") == before


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("def f(x): return x", {}, "needs example arguments"),
        ("def f(x): return x", {"inputs": {"y": X}}, "missing a required argument: 'x'"),
        ("def f(x): return x\ndef inputs(): return 1 / 0", {}, r"`inputs\(\)` raised ZeroDivisionError"),
        ("def f(x):\n    return x[999] + 1", {"inputs": {"x": X}}, "line 2: the call raised IndexError"),
        (
            "def f(x):\n    return x[(x > 0) + 999]",
            {"inputs": {"x": X}},
            "line 2: the call raised IndexError",
        ),
        ("def g(x): return x", {}, "no function `f`. Write bad.py:NAME with one of: g"),
        ("def f(x): return x + 1", {"inputs": {"x": X}, "mode": "model"}, "no mode `model`"),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(source, options, message, tmp_path):
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(hotloop.HotloopError, match=message):
        hotloop.tune(f"{tmp_path}/bad.py:f", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("@hotloop.jit(strict=True)\ndef f(x): pass", True),
        ("from hotloop import jit as fast\n@fast\ndef f(x): pass", True),
        ("@dace.program\ndef f(x): pass", False),
        ("from common import dc\n@dc.program\ndef f(x): pass", False),
        ("def f(x): pass\nf = dace.program(f)", False),
    ],
)
def test_a_dace_program_is_told_apart_without_running_the_file(source, wanted, tmp_path):
    (tmp_path / "k.py").write_text(source)
    assert is_plain(f"{tmp_path}/k.py:f") == wanted


def test_version_1_of_the_stored_files_opens_whole(tmp_path):
    shutil.copytree(
        Path(__file__).parents[1] / "formats" / "v1" / "function", folder := tmp_path / "s" / "spread"
    )
    (folder / "spread.py").write_text(SOURCE)
    np.testing.assert_allclose(hotloop.load(folder)(X), np.exp(X).std(axis=0))
    assert list(function_table([folder])["contender"]) == ["numpy", "jit", "tuned"]
    (path := folder / "function.json").write_text(path.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(hotloop.HotloopError, match="newer hotloop"):
        hotloop.load(folder)


@pytest.mark.slow
def test_the_compile_lane_runs_a_function_that_it_cannot_trace(tmp_path):
    text = "import numpy as np\ndef f(x):\n    return np.diff(np.roll(x, 1))[x[1:] > 0.5].sum()\n"
    (tmp_path / "m.py").write_text(text + "def build():\n    return f, np.linspace(0, 1, 10**5) ** 2\n")
    rows = hotloop.benchmark(
        f"{tmp_path}/m.py:build", tmp_path / "out", backends=["eager", "jit"], seconds=0.05
    )
    assert {row["backend"]: row["status"] for row in rows} == {"eager": "ok", "jit": "ok"}
