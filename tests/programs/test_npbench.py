import json

import numpy as np
import pytest

from hotloop.measure.python import PythonKernel
from hotloop.programs.suite import open_suite
from hotloop.support.errors import HotloopError

INFO = {
    "relative_path": "physics/drag",
    "module_name": "drag",
    "func_name": "kernel",
    "parameters": {"S": {"N": 6, "dt": 0.25, "unused": 1}, "M": {"N": 9, "dt": 0.5, "unused": 1}},
    "init": {"func_name": "setup", "input_args": ["N", "dt"], "output_args": ["mass", "v", "STEPS", "shift"]},
    "input_args": ["shift", "STEPS", "mass", "v", "dt"],
}
SOURCES = {
    "drag.py": """import numpy as np
def setup(N, dt):
    with open(__file__ + ".calls", "a") as log:
        log.write("x")
    return 1 + np.random.rand(N, 1), np.random.rand(N, 3), int(1 / dt), 2
""",
    "drag_dace.py": """import dace
N, STEPS = dace.symbol("N"), dace.symbol("STEPS")
@dace.program
def kernel(mass: dace.float64[N], v: dace.float64[N, 3], dt: dace.float64):
    for _ in range(STEPS):
        for i in range(N):
            v[i] -= dt * v[i] / (mass[i] + 2)
""",
    "drag_numpy.py": """def kernel(offset, count, m, velocity, step):
    for _ in range(count):
        velocity -= step * velocity / (m + offset)
""",
}


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "ma suite é"
    sources = root / "npbench/benchmarks/physics/drag"
    sources.mkdir(parents=True)
    for name, text in SOURCES.items():
        (sources / name).write_text(text)
    (root / "bench_info").mkdir()
    describe(root, "drag_3d")
    describe(root, "numpy_only", module_name="other")
    return root


def describe(root, name, **changes):
    (root / "bench_info" / f"{name}.json").write_text(json.dumps({"benchmark": INFO | changes}), "utf-8-sig")


def test_dace_and_numpy_get_the_same_problem(folder, run_sdfg):
    suite = open_suite(folder)
    assert suite.names == ["drag_3d"]
    program = suite.load("drag_3d", "M")
    assert (program.name, program.symbols) == ("drag_3d", {"N": 9, "STEPS": 2})
    reference, inputs = program.numpy, program.inputs(2)
    actual = run_sdfg(program.sdfg, inputs, program.symbols)
    PythonKernel(reference, {**program.symbols, **inputs})()
    np.testing.assert_allclose(actual["v"], inputs["v"])
    assert not np.allclose(actual["v"], program.inputs(2)["v"])


def test_the_initialiser_runs_once_and_reproducibly(folder):
    program = open_suite(folder).load("drag_3d")
    draws = [program.inputs(seed)["v"] for seed in range(3)]
    assert next(folder.rglob("*.calls")).read_text() == "x"
    assert not np.array_equal(draws[0], draws[1])
    np.testing.assert_array_equal(open_suite(folder).load("drag_3d").inputs(0)["v"], draws[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parameters": []}, "benchmark.parameters"),
        ({"init": {"func_name": "setup"}}, "is a required property"),
        ({"func_name": "step"}, "no function `step`"),
        ({"input_args": ["rho"]}, "no value for rho"),
        ({"init": INFO["init"] | {"output_args": ["mass", "v"]}}, "did not return mass, v"),
        ({"relative_path": "elsewhere"}, "no kernel has a DaCe version"),
    ],
)
def test_bad_descriptions(folder, changes, message):
    describe(folder, "drag_3d", **changes)
    with pytest.raises(HotloopError, match=message):
        open_suite(folder).load("drag_3d")


def test_bad_folders(folder):
    with pytest.raises(HotloopError, match="no such folder"):
        open_suite(folder / "missing")
    with pytest.raises(HotloopError, match="no `bench_info`"):
        open_suite(folder / "npbench")
    (folder / "bench_info/cut.json").write_text('{"benchmark": {')
    with pytest.raises(HotloopError, match=r"cut\.json: empty, cut off"):
        open_suite(folder)
