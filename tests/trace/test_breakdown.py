"""Where the time goes, why, and what differs between two runs."""

import random

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

import hotloop
from hotloop.support.errors import HotloopError
from hotloop.trace.analyse.difference import difference
from hotloop.trace.analyse.run import Run
from hotloop.trace.et.context import contexts
from hotloop.trace.load import load_run
from hotloop.trace.simulate import schedule
from tests.trace.loops import kineto_only, loaded, training
from tests.trace.recording import Recording, T, analyse


def column(rows, key, value):
    return {row[key]: pytest.approx(row[value]) for row in rows}


def test_phases_labels_and_modules(tmp_path):
    summary = analyse(loaded(training(), tmp_path))
    assert column(summary["phases"], "phase", "host_ms") == {
        "data": 0.1,
        "forward": 3,
        "backward": 4,
        "optimiser": 1,
        "other": 0,
    }
    assert sum(row["critical_ms"] for row in summary["phases"]) == pytest.approx(8.6)
    assert column(summary["labels"], "name", "span_ms") == {
        "model": 3,
        "Optimizer.step#SGD.step": 1,
        "DataLoader": 0.1,
    }
    (module,) = summary["modules"]
    assert [module[key] for key in ("name", "calls", "forward_host_ms", "backward_host_ms")] == [
        "Net.layer",
        pytest.approx(1),
        3,
        4,
    ]
    (rate,) = summary["bandwidth"]
    assert (rate["bytes"], rate["gb_s"], rate["bus_gb_s"]) == (10**6, 2, 2)
    assert summary["outliers"] == [] and summary["parallelism"][0]["kind"] == "data"


@pytest.mark.parametrize(
    ("planted", "title", "saving_ms", "evidence"),
    [
        ({"loader": lambda rank, step: 5000}, "The run waits for its DataLoader", 5, "num_workers"),
        (
            {"loader": lambda rank, step: 5000 * (rank == 2) + 1},
            "The run waits for its DataLoader",
            5.001,
            "on rank 2",
        ),
        (
            {"forward": lambda rank, step: 3000 + 2500 * (rank == 1)},
            "Rank 1 is slower than the others",
            2.5,
            "aten::mm, in the forward",
        ),
        (
            {"forward": lambda rank, step: 3000 + 9000 * ((rank, step) == (2, 3))},
            "Step 3 is slow",
            9 / 5,
            "by 9 ms on rank 2",
        ),
        ({"loader": lambda rank, step: 100 + 9000 * (step == 1)}, "Step 1 is slow", 9 / 5, "DataLoader"),
        ({}, "Communication is not hidden behind computing", 0.5, "all_reduce (0.5 ms)"),
    ],
)
def test_the_first_finding_is_the_planted_cause(tmp_path, planted, title, saving_ms, evidence):
    first = analyse(loaded(training(ranks=3, **planted), tmp_path))["findings"][0]
    assert (first["title"], first["saving_ms"]) == (title, pytest.approx(saving_ms))
    assert evidence in first["evidence"]


def test_steps_and_ranks_can_be_chosen(tmp_path):
    loaded(training(forward=lambda rank, step: 1000 * (1 + step) + 500 * rank), tmp_path)
    tables = hotloop.analyze(tmp_path, steps=[1, 4], ranks=[0])
    assert tables["by_step"][["step", "rank", "forward_ms"]].values.tolist() == [[1, 0, 2], [4, 0, 5]]
    summary = tables["summary"].iloc[0]
    assert (summary["steps"], summary["critical_path_ms"], summary["recorded_ms"]) == pytest.approx(
        (2, 9.6, 9.6)
    )
    assert tables["communication"]["waiting_ms"][0] == pytest.approx(0.5)
    for chosen, message in (
        ({"steps": [9]}, "no step 9. Choose from: 0, 1, 2"),
        ({"ranks": [2]}, "of rank 2"),
    ):
        with pytest.raises(HotloopError, match=message):
            hotloop.analyze(tmp_path, **chosen)


@pytest.mark.parametrize("seed", range(3))
def test_running_the_graph_again_equals_the_estimate(tmp_path, seed):
    traces = loaded(training(ranks=3), tmp_path)
    run, rng = Run(traces), random.Random(seed)
    times = {each: rng.expovariate(0.01) for each in [*run.places, *run.meetings]}
    again = schedule.run(traces, lambda rank, node: times[rank, node.id], times.get, run.meetings)
    durations = np.array([again.ends[place] - again.starts[place] for place in run.places])
    assert run.longest_path(durations) == pytest.approx(again.micros)


def test_the_difference_tells_a_change_from_noise(tmp_path):
    def noisy(name, usual, loader):
        forward = [usual + 1000 * step for step in range(6)]
        return loaded(
            training(1, 6, lambda _, step: loader + step, lambda _, step: forward[step]), tmp_path / name
        )

    changes = difference(noisy("old", 2000, 100), noisy("new", 2500, 300))["changes"]
    assert [(row["name"], row["verdict"]) for row in changes[:2]] == [
        ("DataLoader", "slower"),
        ("data", "slower"),
    ]
    assert changes[0]["change_ms"] == pytest.approx(0.2) and changes[2]["change_ms"] == pytest.approx(0.5)
    assert {(row["of"], row["verdict"]) for row in changes[2:]} == {
        (of, "noise") for of in ("label", "module", "operator", "phase")
    }


def test_the_devices_tables(tmp_path):
    product = [T(1, (100, 200)), T(2, (200, 50))]
    own = (
        Recording()
        .op("data", 0, 10)
        .call("cudaMemcpyAsync", 2, 4)
        .work("Memcpy HtoD", 10, 20, category="gpu_memcpy", bytes=50_000)
    )
    own.op("data", 10, 500).op(
        "aten::mm",
        500,
        520,
        product,
        **{"Input Dims": [[100, 200], [200, 50], [100, 50]], "Input type": ["float"] * 3},
    )
    own.kernel("gemm", 500, 505, 605).kernel("gemm", 502, 610, 710).kernel("tail", 504, 760, 760.5)
    own.kernel("ncclKernel_AllReduce", 506, 690, 740, stream=9)
    tables = hotloop.analyze(kineto_only(own, tmp_path / "t.json"), gflops=100, memory=10)
    kernels = tables["kernels"].set_index("name")
    assert kernels["ms"].to_dict() == pytest.approx(
        {"gemm": 0.2, "ncclKernel_AllReduce": 0.05, "Memcpy HtoD": 0.01, "tail": 0.0005}
    )
    assert kernels.loc["Memcpy HtoD", "gb_s"] == 5
    assert tables["device"].iloc[0].tolist() == pytest.approx([0, 0.7505, 0.2005, 0.03, 0.01, 0.51, 40])
    assert tables["idle"].set_index(["lane", "cause"])["ms"].to_dict() == pytest.approx(
        {
            ("device", "host in data"): 0.48,
            ("device", "launched, not started"): 0.03,
            ("device 0 stream 7", "not launched yet"): 0.485,
            ("device 0 stream 7", "between kernels"): 0.005,
            ("device 0 stream 7", "other work or an event"): 0.05,
        }
    )
    stream = tables["launches"].iloc[0]
    assert stream[["launches", "shorter_than_launch", "max_delay_us", "max_queue"]].tolist() == [4, 1, 255, 3]
    row = tables["roofline"].iloc[0]
    assert row["flops_per_byte"] == pytest.approx(2e6 / 140_000)  # The `out` argument counts once.
    assert (row["gflop_s"], row["bound"], row["roof_percent"]) == pytest.approx(
        (2e6 / 200.5e3, "compute", 2e6 / 200.5e3)
    )
    assert tables["sequences"]["kernels"][0] == "gemm | gemm | tail"


def test_an_older_traces_backward_pass_is_no_work_of_the_main_thread(tmp_path):
    own = (
        Recording()
        .op("ProfilerStep#0", 0, 5000)
        .op("aten::mm", 0, 1000)
        .op("MmBackward", 1010, 3990, thread=2)
    )
    own.op("aten::mm", 1010, 3990, thread=2).op("aten::relu", 4000, 5000)
    phases = hotloop.analyze(kineto_only(own, tmp_path / "t.json"))["phases"]
    assert phases.set_index("phase")["host_ms"].to_dict() == pytest.approx(
        {"forward": 2, "backward": 2.98, "other": 0}, abs=0.021
    )


def test_the_time_after_a_scopes_last_op_is_its_own(tmp_path):
    own = Recording()
    for step, (start, end) in enumerate([(0, 4000), (4000, 8000), (8000, 22_000), (22_000, 26_000)]):
        own.op(f"ProfilerStep#{step}", start, end).op("load batch", start, start + 3000)
        own.op("aten::zeros", start, start + 100).op("aten::mm", start + 3000, start + 4000)
    tables = hotloop.analyze(kineto_only(own, tmp_path / "any.name"))
    assert tables["findings"][["kind", "saving_ms"]].values.tolist()[:2] == [["data", 3], ["slow step", 2.5]]
    assert list(tables["by_step"]["other_ms"]) == [0, 0, 10, 0]


def test_a_wait_is_no_work_where_gloo_closes_its_span_late(tmp_path):
    own = Recording(0, 2).op("label", 0, 50_000).op("c10d::allreduce_", 0, 100)
    own.op("gloo:all_reduce", 100, 51_000, thread=2).op("aten::add_", 50_050, 52_000)
    tables = hotloop.analyze(kineto_only(own, tmp_path / "t.json"))
    assert tables["phases"][["host_ms", "transfer_ms"]].sum().tolist() == pytest.approx([2.1, 49.9], abs=0.01)


def test_a_thread_that_only_calls_the_runtime_is_idle_between_its_calls(tmp_path):
    own = Recording().op("aten::mm", 0, 30_000).kernel("first", 10, 20, 30, thread=3)
    tables = hotloop.analyze(
        kineto_only(own.kernel("second", 25_000, 25_010, 25_020, thread=3), tmp_path / "t.json")
    )
    assert tables["phases"]["host_ms"].sum() == 30


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoints_backward_pass_reaches_its_modules(tmp_path, reentrant):
    class Model(torch.nn.Sequential):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=reentrant)

    model = Model(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2), torch.nn.Tanh())
    with hotloop.capture(tmp_path):
        model(torch.ones(3, 4, requires_grad=True)).sum().backward()
    products = [
        each for each in contexts(load_run(tmp_path)[0]) if each.node.name in ("aten::mm", "aten::addmm")
    ]
    found = [(each.phase, each.is_recomputed, each.scopes[-1][-7:]) for each in products]
    passes = [("forward", False, "02"), ("backward", True, "02"), ("backward", False, "2200")]
    assert found == [(phase, again, f"Model.{n}") for phase, again, layers in passes for n in layers]


def test_the_findings_are_those_of_the_whole_run(tmp_path):
    loaded(training(forward=lambda rank, step: 3000 + 2500 * rank), tmp_path)
    assert hotloop.analyze(tmp_path, ranks=[0])["findings"].equals(hotloop.analyze(tmp_path)["findings"])
