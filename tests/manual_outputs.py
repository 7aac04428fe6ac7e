"""What each of the manual's examples has to produce. test_manual.py fails for an example without an entry."""

import csv
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import hotloop
from hotloop.schedule.schedule import Schedule
from hotloop.trace.et.file import read_trace
from hotloop.trace.et.folder import read_traces
from hotloop.trace.pytorch.linked import read_linked

ASSERTIONS = {
    r"step\.explain\(": """
assert "`step` is compiled whole" in printed.getvalue() and "a tuned kernel" in printed.getvalue()
assert abs(step(u, 0.1) - step.py_func(u, 0.1)).max() < 1e-14
""",
    r"hotloop\.load\(": "x = np.random.rand(30, 7); np.testing.assert_allclose(spread(x), x.std(axis=0))",
    r"hotloop\.tune\(": """
import numpy as np
x = np.random.rand(30, 7)
for function in (result, hotloop.load("out")):
    np.testing.assert_allclose(function(x), x.std(axis=0))
""",
    r"hotloop\.capture\(": """
import pathlib
assert pathlib.Path("recorded/kineto.0.json").read_text().count('"name": "ProfilerStep#') == 3
assert "aten::linear" in pathlib.Path("recorded/host.0.json").read_text()
""",
    r"hotloop\.analyze\(": """
assert "is the heaviest operator" in printed.getvalue() and list(tables["by_rank"]["rank"]) == [0]
""",
    r"hotloop\.training_step\(": """
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for images, labels in batches:
    optimiser.zero_grad()
    (expected := torch.nn.functional.cross_entropy(model(images), labels)).backward()
    optimiser.step()
for found, right in zip([loss, *state], [expected, *model.parameters()], strict=True):
    torch.testing.assert_close(torch.as_tensor(found), right.detach())
""",
    r"torch\.compile\(": """
assert all(each["step"] == 3 for each in optimiser.state.values()) and optimiser.state
torch.testing.assert_close(compiled(batch), model(batch))
""",
    r"forge\.generate": """
text = generate(parse_config("nest.stencil = 100\\nchance.timeLoop = 1"), seed=7)
assert "func.func @kernel" in text and text in printed.getvalue()
""",
    r"Session\(": """
assert printed.getvalue().startswith("None\\n")
assert all(len(samples[name]) and min(samples[name]) > 0 for name in ("before", "after"))
""",
    r"space\.replay\(": """
import numpy as np
from hotloop.measure.build import build
from hotloop.measure.call import call
from hotloop.measure.source import generate_source
assert "i0 in 0:N" in printed.getvalue()
(binary,) = build([generate_source(load_program("changed.sdfg", {"N": 9}).sdfg)])
x, y = np.random.rand(2, 9, 9)
np.testing.assert_allclose(call(binary, {"x": x, "y": y}, {"N": 9})["y"], 2 * x + y)
""",
    r"np\.savez\(": 'assert sorted(np.load("inputs.npz")) == ["A", "alpha", "x"]',
}
"""By a pattern for a Python example, the code that runs after it. `printed` holds the example's output."""

CHECKS = {}
"""By a pattern for the start of a command, a function of `Ran`."""


@dataclass(frozen=True)
class Ran:
    command: str
    folder: Path
    printed: str
    status: int

    def after(self, *words, default=None):
        """The word that follows one of these."""
        given = shlex.split(self.command)
        return next((given[given.index(word) + 1] for word in words if word in given), default)

    @property
    def output(self):
        return self.folder / self.after("-o", "--output", "--output-file")

    def numbers(self, pattern):
        """What stands for each # in the printed text."""
        found = re.search(pattern.replace("#", r"(\d[\d,]*(?:\.\d+)?)"), self.printed)
        assert found, pattern
        return [float(text.replace(",", "")) for text in found.groups()]


def checks(pattern):
    return lambda function: CHECKS.setdefault(pattern, function)


def names(trace):
    return {node.name for node in trace.nodes}


@checks("hotloop tune heat")
def tuned_function(ran):
    function, u = hotloop.load(ran.output), np.random.default_rng(0).random((40, 30))
    for _ in range(2):
        np.testing.assert_allclose(function(u, 0.2), function.py_func(u, 0.2))
    assert "times as fast as Python" in ran.printed


@checks("hotloop explain ")
def explained(ran):
    assert "a tuned kernel" in ran.printed and "<svg" in (ran.folder / ran.after("--html")).read_text()


@checks("hotloop (tune (?!heat)|apply )")
def tuned(ran):
    assert "verified" in ran.printed and "the speed of" in ran.printed
    assert " apply " in ran.command or Schedule.read(ran.output / "schedule.json").steps
    function, (x, y) = hotloop.load(ran.output), np.random.default_rng(0).random((2, 64, 64))
    if ":spread" in ran.command:
        np.testing.assert_allclose(function(x), x.std(axis=0))
    elif ":matmul" in ran.command:
        np.testing.assert_allclose(function(x.astype("f4")), x + x @ x, rtol=1e-5)
    else:
        expected = 2 * x + y
        function(x, y)
        np.testing.assert_allclose(y, expected)


@checks("hotloop trace capture ")
def captured(ran):
    ranks = range(int(ran.after("--ranks", default=2)))
    files = sorted(ran.output.iterdir())
    assert [file.name for file in files] == [f"{kind}.{n}.json" for kind in ("host", "kineto") for n in ranks]
    assert all("aten::linear" in file.read_text() for file in files)


@checks("hotloop trace convert --text")
def converted_text(ran):
    sizes = [[node.size for node in trace.nodes if node.size] for trace in read_traces(ran.output)]
    assert sizes == [[1024] * int(ran.after("--passes"))] * int(ran.after("--ranks"))


@checks("hotloop trace convert (?!--text)|chakra_converter ")
def converted(ran):
    traces = [read_trace(ran.output)] if ran.output.suffix else read_traces(ran.output)
    assert len(traces) == (1 if ran.output.suffix else len(list(ran.folder.glob("recorded/host.*"))))
    for trace in traces:
        assert "aten::linear" in names(trace) and sum(node.duration for node in trace.nodes) > 0


@checks("chakra_trace_link ")
def linked(ran):
    assert "aten::linear" in {op.name for op in read_linked(ran.output).pairs.values()}


@checks("hotloop trace validate ")
def validated(ran):
    traces = read_traces(ran.folder / ran.after("validate"))
    assert ran.numbers("valid, with # nodes on # rank") == [sum(len(t.nodes) for t in traces), len(traces)]


@checks("hotloop trace report ")
def reported(ran):
    page = ran.output.read_text()
    assert ran.numbers("#%")[0] >= 2 and "1. " in ran.printed
    assert "Modules" in page and "all_reduce" in page and "<svg" in page


@checks("hotloop trace diff ")
def ranks_compared(ran):
    assert all(ran.numbers(f"{side} +1 +1 +#")[0] > 0 for side in ("old", "new"))
    assert "the noise is unknown" in ran.printed and "Changes per step" in ran.printed


@checks("hotloop trace analyze .*--csv")
def tabulated(ran):
    assert (
        ran.numbers("Ranks: # of #") == [1, 2] and "backward" in ran.printed and "aten::" not in ran.printed
    )
    assert "aten::linear" in (ran.folder / ran.after("--csv") / "operators.csv").read_text()


@checks("hotloop trace analyze (?!.*--csv)")
def analysed(ran):
    assert ran.numbers("Ranks: # of #. Steps: #") == [2, 2, 1] and ran.numbers("path takes # ms")[0] > 0
    assert "all_reduce" in ran.printed and "aten::" in ran.printed


@checks("hotloop trace hotspots ")
def ranked(ran):
    assert "Hot spots" in ran.printed and "mul" in ran.printed


@checks("hotloop trace view ")
def viewed(ran):
    assert "aten::linear" in {event["name"] for event in json.loads(ran.output.read_text())["traceEvents"]}


@checks("hotloop trace replay ")
def replayed(ran):
    done, operators, sent, transfers = ran.numbers("Replayed # of # operators.* and # of # transfers")
    assert done > 0.9 * operators and sent == transfers > 0


@checks("hotloop trace synth ")
def synthesised(ran):
    traces = read_traces(ran.output)
    assert len(traces) == int(ran.after("--ranks")) and "aten::linear" in names(traces[-1])


@checks("hotloop trace simulate ")
def simulated(ran):
    assert ran.numbers("a step takes # ms")[0] > 0 and ran.numbers("with the changes: # ms")[0] > 0
    links = [float(ran.after(option)) for option in ("--bandwidth", "--latency")]
    assert ran.numbers("a ring of # GB/s and # ns") == links
    if ran.after("-o"):
        assert f"npus_count: [16]\nbandwidth: [{links[0]}" in (ran.output / "network.yml").read_text()


@checks("hotloop trace export ")
def exported(ran):
    _, flops, measured = ran.numbers("# ops with # FLOPs. # have measured")
    (trace,) = read_traces(ran.output)
    assert flops == sum(node.attrs.get("num_ops", 0) for node in trace.nodes) > 0 and measured > 0


@checks("hotloop bench ")
def benchmarked(ran):
    rows = list(csv.DictReader((ran.output / "results.csv").read_text().splitlines()))
    assert {row["backend"] for row in rows} == {"eager", "iree-cpu"}
    for row in rows:
        assert row["status"] == "ok" and float(row["median_ms"]) > 0 and float(row["max_abs_error"]) < 1e-4
        assert re.search(rf"{row['threads']} +{row['backend']} +ok", ran.printed)


@checks(r"\S+/repro\.sh")
def repeated(ran):
    assert "[SUCCESS] all function outputs matched" in ran.printed and "real_time" in ran.printed


@checks("hotloop compare ")
def compared(ran):
    shared, _, regressions = ran.numbers("Rows in both: #. Changes: #. Regressions: #")
    assert shared == 2 and ran.status == bool(regressions)


@checks("hotloop accelerate ")
def accelerated(ran):
    result = json.loads((ran.output / "result.json").read_text())
    assert result["spots"] and 0 < result["projected_ms"] < 2 * result["traced_ms"]
    assert result["spots"][0]["operators"] in (ran.output / "report.html").read_text()
    if not (ran.folder / result["source"]).exists():
        eager, ours = result["measured"]
        assert (eager["status"], ours["status"]) == ("ok", "ok")
        assert ours["error"] == pytest.approx(0, abs=1e-4)


@checks("hotloop init ")
def initialised(ran):
    assert "suites:" in (ran.folder / ran.after("init") / "config" / "config.yaml").read_text()


@checks("hotloop run ")
def planned(ran):
    jobs = dict(re.findall(r"^(\w+) +(\d+)$", ran.printed, re.MULTILINE))
    assert jobs["train"] == "1" and ("render_report" in jobs) == (ran.after("run") != "model")
    if "programs: 53000" in ran.command:
        assert jobs["total"] == "6363"
