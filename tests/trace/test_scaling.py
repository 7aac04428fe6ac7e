"""What-ifs that know the parallelism and the network's levels."""

import subprocess
import sys
from pathlib import Path

import pytest

from hotloop.support.errors import HotloopError
from hotloop.trace.et.graph import Kind
from hotloop.trace.load import load_run
from hotloop.trace.obfuscate import obfuscate
from hotloop.trace.simulate import astra
from hotloop.trace.simulate.estimate import WhatIf, estimate
from hotloop.trace.simulate.network import Network
from tests.trace.loops import loaded, training
from tests.trace.recording import analyse, collective, compute, message, run_of

RUNS = Path(__file__).parents[2] / "benchmarks" / "trace_runs.py"


@pytest.mark.parametrize(
    ("what_if", "transfer_ms"),
    [
        (WhatIf(ranks=4), 0.75),
        (WhatIf(network_factor=2), 0.25),
        (WhatIf(ranks=4, network_factor=3), 0.25),
        # A reduce-scatter and an all-gather among 4, and an all-reduce of a quarter among 2.
        (WhatIf(1, 0, 8, node_size=4, node_bandwidth=10, node_latency=0), 0.15 + 0.25),
        (WhatIf(1, 0, node_size=4, node_bandwidth=10, node_latency=0), 0.1),
    ],
)
def test_data_parallelism_keeps_each_ranks_work(tmp_path, what_if, transfer_ms):
    run = loaded(training(steps=2), tmp_path)
    assert estimate(run, what_if)["what_if_ms"] == pytest.approx(8.1 + transfer_ms)
    assert estimate(obfuscate(run), what_if)["what_if_ms"] == pytest.approx(8.1 + transfer_ms)


@pytest.mark.parametrize("kind", [Kind.ALL_TO_ALL, Kind.ALL_REDUCE, Kind.ALL_GATHER])
def test_what_is_not_recognised_is_refused(kind):
    nodes = [compute(0, 100), collective(1, 100, 0, kind=kind)]
    with pytest.raises(HotloopError, match=f"group 0 .{kind.name.lower()}. fit none of"):
        estimate(run_of(nodes, nodes), WhatIf(ranks=4))


def forward_only(*micros, microbatches=4):
    ranks = []
    for stage, own in enumerate(micros):
        ranks.append(nodes := [])
        for _ in range(microbatches):
            if stage:
                nodes.append(message(len(nodes), 0, *range(len(nodes))[-1:], comm_src=stage - 1))
            nodes.append(compute(len(nodes), own, *range(len(nodes))[-1:]))
            nodes[-1].attrs["num_ops"] = own
            if stage < len(micros) - 1:
                nodes.append(message(len(nodes), 0, len(nodes) - 1, comm_dst=stage + 1))
    return run_of(*ranks)


def test_a_longer_pipeline_is_as_a_real_one():
    free = {"bandwidth": 1e9, "latency": 0}
    result = estimate(forward_only(1000, 1000), WhatIf(ranks=4, **free))
    assert result["what_if_ms"] == pytest.approx(
        estimate(forward_only(*[500] * 4), WhatIf(**free))["what_if_ms"]
    )
    assert result["what_if_ms"] == pytest.approx(3.5) and result["scaling"]["after"] == {
        "flops": 2000,
        "bytes": 0,
        "transfer_bytes": 6000,
    }


def test_a_pipelines_stages_and_its_heavy_one():
    summary = analyse(forward_only(1000, 3000, 1000))
    assert [(row["busy_ms"], row["bubble_ms"]) for row in summary["pipeline"]] == [(4, 10), (12, 2), (4, 10)]
    found = [(row["kind"], row["saving_ms"]) for row in summary["findings"][:2]]
    assert found == [("heavy stage", pytest.approx(8)), ("bubble", pytest.approx(2))]
    assert "stage 1" in summary["findings"][0]["title"]


def test_a_message_lasts_only_while_both_ends_are_there():
    """The sender waits for its `isend` much later, and the receiver has posted its `irecv` early."""
    run = run_of(
        [compute(0, 5000), message(1, 9000, 0, comm_dst=1)],
        [message(0, 5099, comm_src=0), compute(1, 900, 0)],
    )
    for node, start in zip((*run[0].nodes, *run[1].nodes), (0, 5000, 1, 5100), strict=True):
        node.start = start
    assert estimate(run, WhatIf())["estimated_ms"] == 6


def test_astra_sim_gets_two_levels(tmp_path):
    run = run_of(*[[collective(0, 1)]] * 8)
    astra.export(run, Network(5, 900, 4, Network(200, 50)), tmp_path)
    assert (tmp_path / "network.yml").read_text().replace(".000000", "").splitlines() == [
        "topology: [Ring, Ring]", "npus_count: [4, 2]",
        "bandwidth: [200, 5]  # GB/s", "latency: [50, 900]  # ns",
    ]  # fmt: skip
    assert (tmp_path / "system.json").read_text().count('"ring"') == 8
    with pytest.raises(HotloopError, match="do not fill nodes of 3"):
        astra.export(run, Network(5, 900, 3, Network()), tmp_path)


@pytest.mark.slow
@pytest.mark.release
def test_real_sharded_and_tensor_parallel_runs_predict_those_on_more_ranks(tmp_path):
    for ranks in "24":
        subprocess.run([sys.executable, RUNS, tmp_path / ranks, "sharded,tensor", ranks, "1"], check=True)
    for kind in ("sharded", "tensor"):
        two, four = (load_run(tmp_path / ranks / kind) for ranks in "24")
        more, fewer = (estimate(run, WhatIf(ranks=n))["scaling"] for run, n in ((two, 4), (four, 2)))
        assert more["parallelism"] == fewer["parallelism"] == kind
        assert more["after"] == pytest.approx(fewer["before"], rel=0.01) != more["before"]
        assert fewer["after"] == pytest.approx(more["before"], rel=0.01)


def test_a_small_metric_does_not_hide_data_parallelism(tmp_path):
    run = loaded(training(steps=1), tmp_path)
    for trace in run:
        trace.nodes.append(collective(len(trace.nodes), 10, size=400, kind=Kind.ALL_GATHER))
    assert estimate(run, WhatIf(ranks=4))["scaling"]["parallelism"] == "data"


def test_transfers_that_may_be_a_subgroups_are_not_recognised(tmp_path):
    recordings = training(ranks=4, steps=1)
    for each in recordings:
        each.groups = [{"pg_name": "1", "ranks": [0, 1]}, {"pg_name": "2", "ranks": [2, 3]}]
    with pytest.raises(HotloopError, match="do not name their group"):
        estimate(loaded(recordings, tmp_path), WhatIf(ranks=8))
