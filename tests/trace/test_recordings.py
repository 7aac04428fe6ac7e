"""PyTorch's files as they come."""

import gzip
import json

import pytest
import torch

import hotloop
from hotloop.support.errors import HotloopError
from hotloop.trace.convert.files import convert_folder, link_rank
from hotloop.trace.load import load_run
from hotloop.trace.pytorch.mend import mended
from tests.trace.loops import kineto_only, training


def test_ranks_come_from_inside_files_of_any_name(tmp_path):
    recordings = training(ranks=4)
    kineto_only(recordings[3], tmp_path / "a é.JSON")
    data = kineto_only(recordings[1], tmp_path / "x").read_bytes()
    (tmp_path / "node7_123.1700.pt.trace.json.gz").write_bytes(gzip.compress(data))
    (tmp_path / "config.json").write_text("[1]")
    (tmp_path / "notes.json").touch()
    (tmp_path / "analysis.json").write_text('{"version": 1, "nodes": 5}')
    assert [result.rank for result in convert_folder(tmp_path, tmp_path / "et")] == [1, 3]
    for source in (tmp_path, tmp_path / "et"):
        tables = hotloop.analyze(source)
        assert list(tables["by_rank"]["rank"]) == [1, 3] and tables["summary"]["critical_path_ms"][0] == 8.6
        assert "2 of 4 ranks are here" in tables["summary"]["notes"][0][-1]


def test_a_host_trace_finds_its_rank_by_its_process(tmp_path):
    for rank, recording in enumerate(training()):
        for event in recording.events:
            event["pid"] = 50 + rank
        host, kineto = recording.save(tmp_path)
        (tmp_path / f"observer-{'ba'[rank]}.json").write_text(
            host.read_text().replace('"pid": 7', f'"pid": {50 + rank}')
        )
        host.unlink()
        kineto.rename(tmp_path / f"{'xy'[rank]}.json")
    assert [trace.files[0][-6:] for trace in load_run(tmp_path)] == ["b.json", "a.json"]


def test_two_runs_in_one_folder_are_refused(tmp_path):
    (recording,) = training(ranks=1)
    kineto_only(recording, tmp_path / "one.json")
    kineto_only(recording, tmp_path / "two.json")
    with pytest.raises(HotloopError, match=r"two\.json: is a second trace of rank 0, beside one\.json"):
        load_run(tmp_path)


def test_the_cycles_of_tensorboards_handler_are_one_run_with_its_modules_and_memory(tmp_path):
    model, x = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU()), torch.ones(32, 64)
    cycles = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    handler = torch.profiler.tensorboard_trace_handler(str(tmp_path), use_gzip=True)
    options = {"record_shapes": True, "with_stack": True, "profile_memory": True}
    with torch.profiler.profile(schedule=cycles, on_trace_ready=handler, **options) as profiler:
        for _ in range(8):
            with torch.profiler.record_function('my::label "a"'):
                model(x).sum().backward()
            profiler.step()
    tables = hotloop.analyze(tmp_path)
    assert list(tables["by_step"]["step"]) == [2, 3, 6, 7]
    summary = tables["summary"].iloc[0]
    assert summary["critical_path_ms"] == pytest.approx(summary["recorded_ms"], rel=0.05)
    assert tables["labels"][["name", "calls"]].values.tolist() == [['my::label "a"', 1]]
    modules = tables["modules"].set_index("name")
    assert modules["calls"].to_dict() == {"Sequential_0": 1, "Linear_0": 1, "ReLU_0": 1}
    assert (modules["backward_host_ms"] > 0).all()
    assert tables["operators"].set_index("name").loc["aten::linear", "flops"] == 2 * 32 * 64 * 256
    assert tables["memory"]["peak_bytes"][0] >= 2 * 32 * 256 * 4
    assert tables["memory_timeline"]["ms"].is_monotonic_increasing


def test_capture_names_modules_by_their_paths_and_can_record_memory(tmp_path):
    inner = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh())
    model, x = torch.nn.Sequential(inner, torch.nn.Linear(8, 4000)), torch.ones(100, 8)
    with hotloop.capture(tmp_path, memory=True):
        model(x).sum().backward()
        with pytest.raises(RuntimeError):
            model(x.T)
        x.cos()
    tables = hotloop.analyze(tmp_path)
    calls = tables["modules"].set_index("name")["calls"].to_dict()
    assert calls == {
        "Sequential": 2,
        "Sequential.0": 2,
        "Sequential.0.0": 2,
        "Sequential.0.1": 1,
        "Sequential.1": 1,
    }
    assert tables["memory"]["peak_bytes"][0] >= 100 * 4000 * 4
    assert not torch.nn.modules.module._global_forward_hooks


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('{"Process Group Description": , "a": 1}', {"Process Group Description": "", "a": 1}),
        ('{"a": inf, "b": -nan,\n"c": N/A\r\n }', {"a": "", "b": "", "c": ""}),
        ('{"name": "a "b" \\d", "pid": 1}', {"name": 'a "b" \\d', "pid": 1}),
        ('{"name": "a \\"b\\": ,", "pid": 1, "x": }', {"name": 'a "b": ,', "pid": 1, "x": ""}),
        ('{\n"traceName": "C:\\Users\\x.json"\n}', {"traceName": "C:\\Users\\x.json"}),
    ],
)
def test_kinetos_invalid_json_is_mended(written, meant):
    assert json.loads(mended(written.encode())) == meant


def test_a_mended_trace_gives_the_same_figures(tmp_path):
    path = kineto_only(training(ranks=1)[0], tmp_path / "t.json")
    whole = hotloop.analyze(path)["operators"]
    path.write_text(path.read_text().replace('"args": {', '"args": {"Process Group Description": , '))
    assert hotloop.analyze(path)["operators"].equals(whole) and len(whole) == 3


def test_a_single_file_is_read_as_what_it_is(tmp_path):
    host, kineto = training(ranks=1)[0].save(tmp_path)
    link_rank(host, kineto, linked := tmp_path / "linked.json")
    assert [hotloop.analyze(each)["summary"]["critical_path_ms"][0] for each in (linked, host)] == [8.6, 0]
    kineto.write_text(kineto.read_text().replace('"dur": 100', '"dur": null'))
    with pytest.raises(HotloopError, match=r"kineto\.0\.json: .*got `null` - at `\$\.traceEvents\[1\]\.dur`"):
        load_run(kineto)
