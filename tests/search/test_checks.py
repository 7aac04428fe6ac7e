"""Wrong programs that are right on ordinary inputs, and programs without a meaning."""

from pathlib import Path

import dace
import numpy as np
import pytest

from hotloop.codegen.sdfg import emit
from hotloop.importers.mlir.convert import mlir_to_sdfg
from hotloop.measure.session import BadReference
from hotloop.programs.load import load_program
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space
from hotloop.search.baselines import prepare
from hotloop.search.checks import Checks
from hotloop.search.replay import replay
from hotloop.support.errors import HotloopError
from tests.tree.notation import tree_of

N = dace.symbol("N")
RIGHT = """
for i in 0:N
  y[i] = {y}
  z[at[i]] = {z}
  for j in 0:N
    w[i, j] = {w}
"""
PARTS = {"y": "x[i] * 2 if x[i] > 70 else x[i]", "z": "z[at[i]] + 1", "w": "a[i, j] * 0 + a[i, j] / 49"}
WRONG = {
    "around the program's constants": {"y": "x[i] * 2 if x[i] >= 70 else x[i]"},
    "both signs": {"w": "a[i, j] * 0 + a[i, j] / 49 + (1 if a[i, j] < -7.9 else 0)"},
    "many magnitudes": {"y": "min(x[i] * 2, 9000) if x[i] > 70 else x[i]"},
    "NaN and infinity in a": {"w": "a[i, j] / 49"},
    "repeated indices": {"z": "z[at[i]] + (2 if i > 0 and at[i] == at[i - 1] else 1)"},
    "for other sizes at N=3": {"z": "z[at[i]] + min(N - 3, 1)"},
}


def sdfg_of(**changes):
    return emit(tree_of(RIGHT.format(**PARTS | changes), at="int64[N]"), scheduled=False)


def checks_of(program, symbols=None, inputs=None):
    space = Space(load_program(program, symbols, inputs))
    return Checks.open(space, prepare(space, original=False, auto_optimize=False).reference, 1)


@pytest.mark.slow
def test_each_kind_of_probe_finds_its_fault(build_sdfgs):
    rng = np.random.default_rng(0)
    inputs = {name: rng.uniform(0.1, 0.9, (40,) * (1 + (name in "aw"))) for name in "axyzw"}
    right, *wrong = build_sdfgs([sdfg_of(), *(sdfg_of(**change) for change in WRONG.values())])
    with checks_of(sdfg_of(), inputs=inputs | {"at": rng.permutation(40)}) as checks:
        assert checks.at_given_sizes(right) is checks.at_other_sizes(right) is None
        for kind, binary in zip(WRONG, wrong, strict=True):
            assert checks.on_ordinary_inputs(binary) is None
            failure = checks.at_given_sizes(binary) or checks.at_other_sizes(binary)
            assert failure and kind in failure.reason, kind


def test_the_reference_has_exact_quotients_and_signed_zeros(build_sdfgs):
    @dace.program
    def floors(x: dace.float64[N]):
        return np.where(x >= 49, np.floor(x / 49), x + 0.0)

    program = load_program(floors, {"N": 500})
    plain, ours = build_sdfgs([program.sdfg, Space(program).root.sdfg()])
    with checks_of(floors, {"N": 500}) as checks:
        assert checks.at_given_sizes(ours) is None
        assert "around the program's constants" in checks.at_given_sizes(plain).reason


@dace.program
def before_the_start(x: dace.float64[N], y: dace.float64[N]):
    for i in range(N):
        y[i] = x[i - 2]


@dace.program
def looks_up(table: dace.float64[N, 3], at: dace.int32[N]):
    y = np.empty((N,), np.float64)
    for i in range(N):
        if at[i] != -1 and table[at[i], 0] > 0:
            y[i] = table[i, at[i]]
        else:
            y[i] = 1
    return y


PAST_THE_END = """
func.func @f(%a: memref<8xf32>, %b: memref<9xf32>) {
  affine.for %i = 0 to 9 {
    %x = affine.load %b[%i] : memref<9xf32>
    affine.store %x, %a[%i] : memref<8xf32>
  }
  return
}"""


@pytest.mark.slow
def test_an_access_out_of_bounds_is_named():
    table = np.ones((5, 3))
    for message, arguments in {
        r"x\[-2\] is out of bounds, as that axis has size 6": (before_the_start, {"N": 6}),
        r"arg0\[8\] is out of bounds": (mlir_to_sdfg(PAST_THE_END, "f.mlir"),),
        r"table\[:, 3\]": (looks_up, None, {"table": table, "at": np.int32([0, 1, 2, 3, -1])}),
    }.items():
        with pytest.raises(HotloopError, match=message), checks_of(*arguments):
            pass
    with checks_of(looks_up, None, {"table": table, "at": np.int32([0, 1, 2, -1, -1])}) as checks:
        assert checks.on_ordinary_inputs(checks.session.reference) is None


@pytest.mark.slow
def test_neither_a_cast_nor_a_rare_branch_hides_an_access_out_of_bounds():
    after_a_cast = "for i in 0:N\n  h[i] = x[i] * 1e12\n  y[i] = x[i - 1]"
    in_a_branch = "for i in 0:N\n  y[i] = 1\n  if x[i] > 3\n    y[i] = x[i - N]"
    for text in (after_a_cast, in_a_branch):
        sdfg = emit(tree_of(text, h="int32[N]"), scheduled=False)
        with pytest.raises(HotloopError, match=r"x\[-\d+\] is out of"), checks_of(sdfg, {"N": 50}) as checks:
            checks.at_given_sizes(checks.session.reference)


def test_an_output_that_is_only_noise_excuses_no_other(build_sdfgs):
    text = """
        s = 0
        for i in 0:N
          s = s + x[i] / 3
          y[i] = {}
        for j in 0:N
          s = s - x[N - 1 - j] / 3
        r[0] = s
        """
    right, wrong = (emit(tree_of(text.format(y), r="[1]"), scheduled=False) for y in ("x[i]", "min(x[i], 3)"))
    with checks_of(right, {"N": 300}) as checks:
        assert "y[" in checks.at_given_sizes(build_sdfgs([wrong])[0]).reason


@pytest.mark.slow
def test_daces_passes_need_every_branch_taken():
    @dace.program
    def rare(x: dace.float64[N], y: dace.float64[N]):
        for i in range(N):
            y[i] = x[i]
            if np.sin(x[i]) > 2:
                y[i] = 2

    program, steps = load_program(rare, {"N": 50}), Schedule.parse("simplify; dace(LoopToMap)")
    with pytest.raises(HotloopError, match=r"no input took both sides of `.*> .*2"):
        replay(program, steps, Path("s.json"), 1)


@pytest.mark.slow
def test_daces_passes_are_accepted_once_every_branch_is_taken():
    @dace.program
    def clipped(x: dace.float64[N, N], y: dace.float64[N, N]):
        y[:] = np.where(x > 1234.5, 0.0, np.maximum(x, -99.0))

    program = load_program(clipped, {"N": 30})
    assert "SDFG" in replay(program, Schedule.parse("simplify; dace(MapExpansion)"), Path("s.json"), 1).text
    with pytest.raises(HotloopError, match="never returned"):
        replay(program, Schedule.parse("simplify; auto_optimize"), Path("s.json"), 1)


ASSERTS = """
func.func @f(%a: memref<4xf32>) {
  %one = arith.constant 1.0 : f32
  affine.parallel (%i) = (0) to (4) {
    %x = affine.load %a[%i] : memref<4xf32>
    %small = arith.cmpf olt, %x, %one : f32
    cf.assert %small, "a \\"value\\" is 100%s too large"
    %y = math.exp %x : f32
    affine.store %y, %a[%i] : memref<4xf32>
  }
  return
}"""


@pytest.mark.slow
def test_an_assertion_stays_in_the_scheduled_program(build_sdfgs):
    sdfg = mlir_to_sdfg(ASSERTS, "f.mlir")
    large = {"arg0": np.float32([0, 0, 5, 0])}
    with pytest.raises(BadReference, match='a "value" is 100%s too large'), checks_of(sdfg, inputs=large):
        pass
    candidate = Space(load_program(sdfg)).replay(Schedule.parse("simplify; serialize(i0); unroll(i0, 2)"))
    (binary,) = build_sdfgs([candidate.sdfg()], saved=True)
    with checks_of(sdfg) as checks:
        assert checks.at_given_sizes(binary) is None
        assert "assertion failed" in checks.session.run(binary, large, {}, 10).reason


@pytest.mark.parametrize("visibility, value", [('"private"', "%sum"), ("", "%x")])
def test_a_global_that_outlives_the_call_is_refused(visibility, value):
    text = f"""memref.global {visibility} @total : memref<f32> = dense<0.0>
    func.func @f(%x: f32) {{
      %total = memref.get_global @total : memref<f32>
      {"%old = memref.load %total[] : memref<f32>  %sum = arith.addf %old, %x : f32" * (value == "%sum")}
      memref.store {value}, %total[] : memref<f32>
      return
    }}"""
    with pytest.raises(HotloopError, match=r"f\.mlir.*@total keeps its value"):
        mlir_to_sdfg(text, "f.mlir")
