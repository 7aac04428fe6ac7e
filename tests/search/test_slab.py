import dace
import numpy as np
import pytest

import hotloop
from hotloop.programs.load import load_program
from hotloop.programs.slab import slab_of
from hotloop.schedule.space import Space
from hotloop.search import baseline_trials, checks, tuner
from hotloop.search.baselines import prepare

N, T = dace.symbol("N"), dace.symbol("T")


@dace.program
def smooth(x: dace.float64[N], source: dace.float64[T]):
    for t in range(T):
        x[1:-1] = (x[:-2] + x[2:]) / 2
        x[0] = source[t]


@dace.program
def scale(a: dace.float64[N, T]):
    a *= 2


@dace.program
def permute(x: dace.float64[N], at: dace.int64[N]):
    return x[at]


def slab(function, cache_bytes, **symbols):
    program = load_program(function, symbols)
    return program, slab_of(program, Space(program).root.tree, cache_bytes)


def test_a_stencil_keeps_its_grid_and_takes_fewer_steps():
    whole, part = slab(smooth, 2**25, N=50_000, T=1000)
    assert part.symbols == {"N": 50_000, "T": 64}
    np.testing.assert_array_equal(part.inputs(0)["source"], whole.inputs(0)["source"][:64])


def test_rows_go_only_while_the_rest_is_beyond_the_cache():
    assert slab(scale, 2**16, N=1024, T=64)[1].symbols == {"N": 256, "T": 64}
    assert slab(scale, 2**20, N=1024, T=64)[1] is None


def test_an_index_array_keeps_all_rows():
    assert slab(permute, 64, N=4096)[1] is None


@pytest.mark.slow
def test_a_search_on_a_slab_returns_the_whole_program(monkeypatch):
    monkeypatch.setattr(checks, "_SLAB_S", 0)
    monkeypatch.setattr(tuner, "_WHOLE_S", 0)
    symbols = {"N": 20_000, "T": 512}
    result = hotloop.tune(smooth, symbols=symbols, max_candidates=6, budget=120, cache=False, progress=False)
    assert any("at T=32" in note for note in result.notes)
    assert [each["status"] for each in result.candidates] == ["ok"] * 6
    assert result.symbols == symbols and "specialize(T, 32)" not in result.schedule
    x, source = np.random.default_rng(0).random(20_000), np.arange(512.0)
    wanted = x.copy()
    for value in source:
        wanted[1:-1], wanted[0] = (wanted[:-2] + wanted[2:]) / 2, value
    result(x, source)
    np.testing.assert_allclose(x, wanted, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.release
def test_an_original_that_is_far_behind_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(baseline_trials, "patience", lambda *_: 1e-4)
    result = hotloop.tune(
        smooth, symbols={"N": 200_000, "T": 64}, max_candidates=1, cache=False, progress=False
    )
    assert result.winner == "hotloop" and list(result.gains) == ["auto_optimize"]
    assert any("was not timed" in note for note in result.notes)


@pytest.mark.slow
def test_the_whole_program_always_meets_inputs_that_were_not_timed(monkeypatch):
    monkeypatch.setattr(checks, "_SLAB_S", 0)
    space = Space(load_program(smooth, {"N": 20_000, "T": 512}))
    reference, seeds = prepare(space, original=False, auto_optimize=False).reference, []
    for has_probes in (True, False):
        with checks.Checks.open(space, reference, 1) as opened:
            opened._given = opened._given if has_probes else opened._given[-1:]
            seeds.append(opened._seeds)
            assert opened.slab
    assert seeds == [(0,), (0, 1)]
