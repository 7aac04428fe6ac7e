import json
import shutil
import subprocess

import networkx
import pytest

from hotloop.trace.analyse import views
from hotloop.trace.analyse.difference import difference
from hotloop.trace.et.folder import read_traces, write_traces
from hotloop.trace.obfuscate import obfuscate
from hotloop.trace.simulate.estimate import WhatIf, estimate
from hotloop.trace.validate import validate
from tests.trace.recording import Recording, T, analyse, compute, run_of

ODD = 'a "b" \\N <c>&amp; é\n\x07'


def two_ranks(folder, product=400):
    """Rank 1 starts its all-reduce 200 us late. The transfer takes 300 us, and a kernel overlaps it."""
    traces = []
    for rank in range(2):
        late = 100 + product + 200 * rank
        recording = Recording(rank, 2).op("aten::mm", 0, 100, [T(1, (2, 3)), T(2, (3, 5))], [T(3, (2, 5))])
        recording.kernel("gemm", 90, 100, late).op("nccl:all_reduce", 100, 110, [T(3, (250,))])
        recording.kernel("ncclKernel_AllReduce", 101, late, product + 600, stream=9)
        recording.op("aten::relu", 110, 120, [T(4, (8,))], [T(5, (8,))]).kernel("relu", 111, late, late + 50)
        traces.append(recording.converted(folder))
    return traces


def test_the_figures_of_a_small_run(tmp_path):
    summary = analyse(two_ranks(tmp_path))
    assert (summary["recorded_ms"], summary["critical_path_ms"]) == (1, 1)
    product = {
        "name": "aten::mm",
        "shapes": "2x3, 3x5",
        "calls": 1,
        "host_ms": 0.1,
        "device_ms": 0.5,
        "flops": 60,
        "bytes": 124,
    }
    assert summary["shapes"][0] == pytest.approx(product)
    path = [(row["name"], row["on"], row["ms"]) for row in summary["critical_path"]]
    assert path == [("aten::mm", "device", 0.6), ("all_reduce", "network", 0.3), ("aten::mm", "host", 0.1)]
    assert list(summary["communication"][0].values()) == ["all_reduce", "0", 1, 1000, 0.3, 0.1]
    assert [list(row.values()) for row in summary["by_rank"]] == [
        [0, 0.4, 0.05, 0.45, 0.1, 0, 0],
        [1, 0.6, 0.05, 0.25, 0.1, 1, 0.2],
    ]


def test_the_difference_names_what_changed(tmp_path):
    changes = difference(two_ranks(tmp_path), two_ranks(tmp_path, 150))["changes"]
    (change,) = (row for row in changes if row["of"] == "operator")
    assert changes[0] == change and change["verdict"] == "unknown"
    assert (change["name"], change["change_ms"]) == ("aten::mm", pytest.approx(-0.25))


def test_perfetto_slices_nest_on_every_track(gloo):
    slices = [each for each in json.loads(views.perfetto(gloo))["traceEvents"] if each["ph"] == "X"]
    assert len(slices) == sum(node.attrs["role"] != "gap" for trace in gloo for node in trace.nodes)
    open_ = {}
    for each in slices:
        ends = open_[each["pid"], each["tid"]] = [
            end for end in open_.get((each["pid"], each["tid"]), []) if end > each["ts"]
        ]
        assert each["ts"] + each["dur"] <= min(ends, default=float("inf"))
        ends.append(each["ts"] + each["dur"])


def test_names_stay_text():
    run = run_of([compute(0, 5, name=ODD), compute(1, 7, 0, 99)])
    assert json.loads(views.plain_json(run))["ranks"][0]["nodes"][0]["name"] == ODD
    assert [
        (e["name"], e["ts"]) for e in json.loads(views.perfetto(run))["traceEvents"] if e["ph"] == "X"
    ] == [(ODD, 0), ("work", 5)]
    graph = networkx.parse_graphml(views.graphml(run))
    assert (graph.nodes["0:0"]["label"], list(graph.edges)) == (views.printable(ODD), [("0:0", "0:1")])


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz: apt-get install graphviz")
def test_graphviz_draws_the_names_as_they_are():
    text = views.dot(run_of([compute(0, 5, name=ODD), compute(1, 7, 0)]))
    drawn = json.loads(
        subprocess.run(["dot", "-Tjson"], input=text, text=True, capture_output=True, check=True).stdout
    )
    labels = [step["text"] for each in drawn["objects"] for step in each["_ldraw_"] if "text" in step]
    assert views.printable(ODD) in labels and len(drawn["edges"]) == 1


def test_an_obfuscated_run_tells_nothing_and_performs_the_same(gloo, tmp_path):
    gloo[0].nodes[3].attrs["kernel_file"] = gloo[0].metadata["path"] = "/home/secret"
    write_traces(obfuscate(gloo), range(2), tmp_path)
    data, stripped = (tmp_path / "trace.0.et").read_bytes(), read_traces(tmp_path)
    assert [
        word
        for word in (b"aten", b"label", b"secret", b"Tensor", b"Optimizer", b"[[", b"gloo")
        if word in data
    ] == []
    assert not any(problem.fatal for problem in validate(stripped))
    for what_if in (WhatIf(bandwidth=0.01, ranks=8, parallelism="data"), WhatIf(speeds={"*": 3})):
        assert estimate(stripped, what_if) == estimate(gloo, what_if)
    assert analyse(stripped)["by_rank"] == analyse(gloo)["by_rank"]
