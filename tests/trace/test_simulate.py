import json
import os

import pytest

from hotloop.support.errors import HotloopError
from hotloop.trace.et.folder import read_traces
from hotloop.trace.et.graph import Kind, Node, Type
from hotloop.trace.simulate import astra
from hotloop.trace.simulate.estimate import WhatIf, estimate
from hotloop.trace.simulate.network import Network
from hotloop.trace.validate import validate
from tests.trace.recording import collective, compute, message, run_of

ASTRA_SIM = os.environ.get("HOTLOOP_TEST_ASTRA_SIM")


def skewed():
    """Rank 0 waits 3 ms in a collective that takes 1 ms."""
    return run_of(
        [compute(0, 1000, name="a"), collective(1, 4000, 0, size=10**6), compute(2, 2000, 1, name="b")],
        [compute(0, 4000, name="a"), collective(1, 1000, 0, size=10**6), compute(2, 1000, 1, name="b")],
    )


@pytest.mark.parametrize(
    ("what_if", "milliseconds"),
    [
        (WhatIf(speeds={"*": 1}), 7),
        (WhatIf(speeds={"a": 4}), 4),
        (WhatIf(speeds={"*": 2, "b": 1}), 5),
        (WhatIf(bandwidth=0.5, latency=100_000), 8.2),
        (WhatIf(bandwidth=1, latency=0, ranks=4, parallelism="data"), 7.5),
        (WhatIf(ranks=2), 7),
    ],
)
def test_the_estimate_counts_no_waiting_and_follows_the_changes(what_if, milliseconds):
    result = estimate(skewed(), what_if)
    assert (result["kind"], result["estimated_ms"], result["what_if_ms"]) == (
        "estimate",
        7,
        pytest.approx(milliseconds),
    )


def test_the_network_is_fitted_to_the_trace():
    nodes = [collective(n, 20 + size / 2000, *range(n), size=size) for n, size in enumerate([2000, 10**6])]
    result = estimate(run_of(nodes, nodes), WhatIf(bandwidth=4))
    assert result["network"] == pytest.approx({"bandwidth": 4, "latency": 10_000})
    assert result["what_if_ms"] == pytest.approx((40 + 1_002_000 / 4000) / 1000)


def test_transfers_of_one_size_are_put_down_to_bandwidth():
    result = estimate(skewed(), WhatIf(ranks=4, parallelism="data"))
    assert (result["network"], result["what_if_ms"]) == ({"bandwidth": 1, "latency": 0}, 7.5)


def test_a_receive_waits_for_its_send():
    run = run_of(
        [compute(0, 500), message(1, 100, 0, comm_dst=1)], [message(0, 600, comm_src=0), compute(1, 400, 0)]
    )
    assert estimate(run, WhatIf())["estimated_ms"] == 1


def test_an_unknown_operator_and_a_cycle_are_errors():
    with pytest.raises(HotloopError, match="no operator matches 'c'"):
        estimate(skewed(), WhatIf(speeds={"c": 2}))
    with pytest.raises(HotloopError, match="not every node can run"):
        estimate(run_of([compute(0, 1, 1), compute(1, 1, 0)]), WhatIf())


def test_the_export_has_nothing_that_astra_sim_minds(gloo, tmp_path):
    gloo[0].nodes.append(Node(10**6, "init", Type.METADATA, [10**7]))
    changes = astra.export(gloo, Network(25, 100), tmp_path)
    assert any("barrier" in each for each in changes) and any("absent ids" in each for each in changes)
    assert validate(read_traces(tmp_path)) == []
    assert json.loads((tmp_path / "groups.json").read_text()) == {"1": [0, 1]}
    assert "npus_count: [2]\nbandwidth: [25.0" in (tmp_path / "network.yml").read_text()


def test_only_a_whole_and_sound_run_is_exported(tmp_path):
    for run, cause in (
        (skewed()[:1], "needs them all"),
        (run_of([collective(0, 1)], [compute(0, 1)]), "no partner"),
    ):
        with pytest.raises(HotloopError, match=cause):
            astra.export(run, Network(), tmp_path / "out")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'sys[0] finished, 5 cycles'", "never finished rank 1"),
        ("kill -ABRT $$", "status -6"),
        ("exec sleep 9", "did not end"),
    ],
)
def test_a_simulation_counts_only_if_every_rank_finished(tmp_path, script, cause):
    (program := tmp_path / "astra sim").write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    with pytest.raises(HotloopError, match=f"astra-sim.log: ASTRA-sim .*{cause}"):
        astra.simulate(str(program), tmp_path, skewed(), timeout=0.5 if "sleep" in script else 60)


@pytest.mark.skipif(
    not ASTRA_SIM, reason="set HOTLOOP_TEST_ASTRA_SIM to a build of ASTRA-sim's analytical backend"
)
def test_the_real_astra_sim(gloo, tmp_path):
    ring = [collective(0, 0, size=2**20, kind=Kind.ALL_REDUCE)]
    cycles = []
    for run in (run_of(ring, ring), gloo):
        astra.export(run, Network(), folder := tmp_path / "empty")
        cycles.append(astra.simulate(ASTRA_SIM, folder, run, 100)["cycles"])
    assert cycles[0] == [24_620] * 2 and min(cycles[1]) > 10**6
