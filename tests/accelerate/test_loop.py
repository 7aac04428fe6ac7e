"""From a real trace to hot spots, a projection and a measured step."""

import math
import subprocess
import sys

import pytest
import torch

import hotloop
from hotloop.accelerate import projection
from hotloop.accelerate.hotspots import Spot, hot_spots
from hotloop.accelerate.measure import compare_steps, largest_error
from hotloop.accelerate.projection import projected, time_step
from hotloop.accelerate.run import read_result
from hotloop.bench.networks.copies import copy_of
from hotloop.bench.networks.load import forget_network, load_network
from hotloop.support.errors import HotloopError
from hotloop.trace.convert.files import convert_rank
from hotloop.trace.convert.recordings import Sources
from hotloop.trace.et.folder import read_traces
from hotloop.trace.simulate.estimate import WhatIf, estimate
from hotloop.trace.validate import validate


def recorded(folder, step, host=True, device=True):
    step()
    with hotloop.capture(folder) as recording:
        for _ in range(2):
            with recording.step():
                step()
    sources = Sources(folder / "host.0.json" if host else None, folder / "kineto.0.json" if device else None)
    convert_rank([sources], folder / "trace.0.et", 0)
    return read_traces(folder / "trace.0.et")


def gated(x, weight):
    gate, signal = (x @ weight).chunk(2, -1)
    y = (gate.sigmoid() * signal).T
    return (y[1:] - y[:-1]).relu_().softmax(0)


def test_a_chain_is_rebuilt_with_its_views_and_updates(tmp_path):
    x, weight = torch.randn(64, 32), torch.randn(32, 16)
    traces = recorded(tmp_path, lambda: [gated(x, weight) for _ in range(3)])
    (spot,) = hot_spots(traces)
    assert (spot.part.name, spot.calls) == ("sigmoid, mul, sub, relu_, softmax", pytest.approx(3))
    torch.testing.assert_close(spot.part.module(*(x @ weight).chunk(2, -1)), (gated(x, weight),))


def test_a_whole_step_is_rebuilt_and_its_saving_shortens_the_trace(tmp_path, monkeypatch, one_thread, tasks):
    def race(calls, *_):
        results.extend(call() for call in calls)
        return [[0.0007] * 3, [0.0006] * 3]

    x, weight, results = torch.randn(64, 32), torch.randn(32, 16), []
    traces = recorded(tmp_path, lambda: [gated(x, weight) for _ in range(3)])
    monkeypatch.setattr(projection, "race_functions", race)
    saving = time_step(traces, 0)
    torch.testing.assert_close(*results)
    assert [each.shape for each in results[0]] == [
        gated(x, weight).shape
    ] * 3 and "aten::matmul" in saving.names
    before, after = (estimate(run, WhatIf())["estimated_ms"] for run in (traces, projected(traces, saving)))
    assert before - after == pytest.approx(0.1, abs=0.04)
    assert estimate(traces, WhatIf())["estimated_ms"] == before


def test_a_saving_leaves_out_the_profilers_time():
    spot = Spot(None, calls=2, seconds=10)
    assert (spot.saving(1, 4), spot.saving(50, 4)) == (1.5, 7.5)


def test_a_loss_is_computed_though_only_its_shape_is_used_in_the_trace(tmp_path):
    x = torch.randn(64, 32, requires_grad=True)
    spots = hot_spots(recorded(tmp_path, lambda: (x * 2).square().mean().backward()))
    (part,) = (spot.part for spot in spots if "mean" in spot.part.name)
    results = part.module(*(x.detach() if each.shape else torch.tensor(2.0) for each in part.specs))
    assert any(torch.allclose(each, (x * 2).square().mean()) for each in results)


def test_an_optimisers_steps_are_one_spot(tmp_path):
    weight = torch.nn.Parameter(torch.randn(40, 40))
    weight.grad, optimiser = torch.randn(40, 40), torch.optim.AdamW([weight])
    (spot,) = hot_spots(recorded(tmp_path, optimiser.step))
    assert spot.calls == 1 and "addcdiv_" in spot.part.name and "lerp_" in spot.part.name
    assert [each.shape for each in spot.part.specs].count((40, 40)) == 4


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"host": False}, "which tensors its operators share"),
        ({"device": False}, "no times"),
    ],
)
def test_a_trace_that_cannot_help_says_how_to_capture_one(tmp_path, files, cause):
    x = torch.randn(64, 64)
    recorded(tmp_path, lambda: x @ x, **files)
    with pytest.raises(HotloopError, match=f"trace.0.et: .*{cause}.*[Cc]apture"):
        hotloop.accelerate_model(tmp_path / "trace.0.et", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_recorded_operator_that_is_not_atens_is_never_called(tmp_path):
    x, weight = torch.randn(64, 32), torch.randn(32, 16)
    (trace,) = recorded(tmp_path, lambda: gated(x, weight))
    for node in trace.nodes:
        node.attrs["op_schema"] = node.attrs.get("op_schema", "").replace("aten::", "other::")
    with pytest.raises(HotloopError, match="has no hot spot"):
        hot_spots([trace])
    assert not time_step([trace], 0).names


def test_the_gradients_of_a_normalised_result_are_more_than_rounding():
    class Embedding(torch.nn.Linear):
        def forward(self, x):
            return torch.nn.functional.normalize(super().forward(x))

    def rounds_differently(graph, _):
        return lambda *given: graph(*(x * (1 + 2**-23) if x.shape == (8, 16) else x for x in given))

    torch.manual_seed(0)
    backends = {"other": rounds_differently}
    rows, _ = compare_steps("model", Embedding(16, 4), (torch.randn(8, 16),), False, backends, 0.01)
    assert rows[1]["status"] == "ok" and 0 < rows[1]["error"] < 1e-5


def test_errors_are_relative_and_a_stray_nan_is_infinite():
    x = torch.tensor([3.0, 4.0, math.nan, math.inf])
    assert largest_error([x * 1.01], [x]) == pytest.approx(0.01, rel=1e-3)
    assert largest_error([x.roll(1)], [x]) == largest_error([x.double()], [x]) == math.inf


@pytest.mark.parametrize(
    ("spoiled", "verdict"), [("nothing", "ok"), ("_grad", "optimiser's update"), ("running_mean", "buffer")]
)
def test_a_steps_check_sees_what_it_updates(spoiled, verdict):
    def backend(module, _):
        names = [node.name for node in module.graph.find_nodes(op="placeholder")]

        def run(*inputs):
            given = zip(names, inputs, strict=True)
            return module(*(x.clone() * 0.5 if spoiled in name else x for name, x in given))

        return run

    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.GELU())
    (_, row), _ = compare_steps("model", model, (torch.randn(16, 8),), False, {"other": backend}, 0.01)
    assert verdict in (row["reason"] or row["status"])


MODEL = """
from __future__ import annotations
import dataclasses
import torch
from layers import centred

@dataclasses.dataclass
class Output:
    product: torch.Tensor

class Model(torch.nn.Module):
    def forward(self, x):
        import settings
        for _ in range(4):
            x = centred(x).relu() * settings.GAIN + x
        return Output(x @ x.T)

def build():
    return Model(), torch.randn(16, 32)
"""
NEIGHBOURS = {
    "layers.py": "import torch\ndef centred(x): return x - torch.mean(x, -1, keepdim=True)",
    "settings.py": "GAIN = 0.5",
}
CLOSURE = """
import threading, torch

def build():
    model = torch.nn.Module()
    model.weight, model.lock = torch.nn.Parameter(torch.randn(3)), threading.Lock() if {locked} else None
    model.forward = lambda x: x * model.weight
    return model, torch.randn(3)
"""


@pytest.mark.parametrize("locked", [False, True])
def test_copies_of_a_model_with_a_closure_train_their_own_weights(tmp_path, locked):
    (tmp_path / "tied.py").write_text(CLOSURE.format(locked=locked))
    search, network = sys.path[:], load_network(name := f"{tmp_path / 'tied.py'}:build")
    (first, inputs), (second, _) = (copy_of(name, *network) for _ in range(2))
    forget_network()
    first(*inputs).sum().backward()
    assert first.weight.equal(second.weight) and first.weight.grad.equal(*inputs)
    assert second.weight.grad is None and sys.path == search


@pytest.mark.slow
def test_the_command_does_the_whole_loop(tmp_path):
    (model := tmp_path / "mes modèles" / "<b>modèle 1.py").parent.mkdir()
    for name, text in {model.name: MODEL, **NEIGHBOURS}.items():
        model.with_name(name).write_text(text)
    # Or a race on a busy machine would be run again.
    quick = "from hotloop.cli import main; from hotloop.measure import schedstat; schedstat.BUSY = 1; main()"
    options = ["--threads", "1", "--budget", "0.1", "--seconds", "0.1", "--no-inductor"]
    command = [sys.executable, "-c", quick, "accelerate", f"{model}:build", "-o", tmp_path / "out", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = read_result(out := tmp_path / "out")
    (spot,), (eager, ours) = result["spots"], result["measured"]
    assert (spot["status"], ours["status"], result["kernels"][0]["status"]) == ("faster", "ok", "faster")
    assert ours["error"] < 1e-5 and 0 < ours["speedup_low"] < ours["speedup_high"]
    assert (eager["backend"], eager["speedup"]) == ("eager", 1)
    assert 0 < result["projected_ms"] != result["traced_ms"] and spot["saving_ms"] > 0
    assert not validate(read_traces(out / "projected"))
    assert {file.name for file in (out / "kernels" / "1").iterdir()} >= {
        "tree.json",
        "schedule.json",
        "tuned.sdfg",
    }
    assert "&lt;b&gt;modèle" in (page := (out / "report.html").read_text()) and "<b>modèle" not in page

    shared = hotloop.accelerate_model(out / "trace", tmp_path / "shared", progress=False)
    assert (shared["spots"], shared["measured"]) == (result["spots"], [])


@pytest.mark.parametrize("name", ["trace/mine.txt", "report.html", "result.json"])
def test_a_folder_with_other_results_is_left_alone(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"version": 1}')
    with pytest.raises(HotloopError, match="would be replaced"):
        hotloop.accelerate_model("mlp", tmp_path)


def test_a_missing_trace_is_named(tmp_path):
    with pytest.raises(HotloopError, match=r"(?i)nope\.et: no such file"):
        hotloop.accelerate_model(tmp_path / "nope.et", tmp_path / "out")
