import json
import shutil

import pytest

from hotloop.trace.et.file import read_trace
from hotloop.trace.et.folder import read_traces
from tests.trace.recording import Recording


@pytest.mark.slow
def test_the_tools_in_a_row(command, captured, tmp_path):
    def trace(*words, **more):
        return command("hotloop", "trace", *words, cwd=tmp_path, **more)

    assert "Rank 1: Matched" in trace("convert", captured, "-o", "e t")
    assert "valid" in trace("validate", "e t") and "barrier" in trace("validate", "e t", "--strict", code=1)
    assert "aten::linear" in trace("analyze", "e t", "--top", "99", "--json", "a.json")
    assert json.loads((tmp_path / "a.json").read_text())["steps"] == 2
    assert "No operator differs" in trace("diff", "e t", captured / "et")
    trace("view", "e t/trace.1.et", "-o", "g.dot")
    assert (tmp_path / "g.dot").read_text().startswith("digraph")
    trace("obfuscate", "e t", "-o", "hidden")
    assert "fit none of" in trace("simulate", "hidden", "--ranks", "64", code=1)
    larger = ("--ranks", "64", "--parallelism", "data", "--speed", "2")
    assert "Estimate with the changes" in trace("simulate", "hidden", *larger)
    assert "Wrote ASTRA-sim's input" in trace("simulate", "e t", "-o", "astra", "--bandwidth", "10")
    assert "could be overwritten" in trace("obfuscate", "e t", "-o", "e t", code=1)
    assert "no such program" in trace("simulate", "e t", "-o", "never", "--astra-sim", "absent", code=1)
    assert "Not a directory" in trace("simulate", "e t", "-o", "never", "--json", "g.dot/x.json", code=1)
    assert not (tmp_path / "never").exists()
    shutil.copy(tmp_path / "e t" / "trace.0.et", tmp_path / "e t" / "trace.1.et")
    assert "The figures may be wrong" in trace("analyze", "e t")


@pytest.mark.parametrize(
    ("link", "convert"),
    [
        (
            "--rank 0 --chakra-host-trace {} --chakra-device-trace {} --log-level INFO",
            "--log-filename x PyTorch --input l.json --output t.et",
        ),
        (
            "--pytorch-et-file {} --kineto-file {}",
            "--input_type PyTorch --input_filename l.json --output_filename t.et --simulate",
        ),
    ],
)
def test_the_drop_in_commands_give_what_convert_gives(command, captured, tmp_path, link, convert):
    for kind in ("host", "kineto"):
        shutil.copy(captured / f"{kind}.0.json", tmp_path)
    command(
        "chakra_trace_link",
        *link.format("host.0.json", "kineto.0.json").split(),
        "--output-file",
        "l.json",
        cwd=tmp_path,
    )
    command("chakra_converter", *convert.split(), cwd=tmp_path)
    assert (tmp_path / "t.et").read_bytes() == (captured / "et" / "trace.0.et").read_bytes()


@pytest.mark.parametrize(
    "words",
    [
        "chakra_converter Text --input w.txt --output out/trace --num-npus 3 --num-passes 2",
        "chakra_converter --input_type Text --input_filename w.txt --output_filename out/trace "
        "--num_npus 3 --num_passes 2 --num_dims 1",
        "hotloop trace convert --text w.txt -o out --ranks 3 --passes 2",
    ],
)
def test_text_workloads(command, tmp_path, words):
    (tmp_path / "w.txt").write_text("MICRO\n1\na -1 1 NONE 0 1 NONE 0 1 ALLREDUCE 64 1\n")
    command(*words.split(), cwd=tmp_path)
    assert [[node.size for node in trace.nodes] for trace in read_traces(tmp_path / "out")] == [[64, 64]] * 3


def test_an_input_is_never_the_output(command, tmp_path):
    host, kineto = Recording().op("aten::a", 0, 5).save(tmp_path)
    assert "an input and the output" in command(
        "hotloop", "trace", "convert", "--host", host, "-o", host, code=1
    )
    assert "no JSON" in command("hotloop", "trace", "convert", "--host", host, "-o", kineto, code=1)
    command("hotloop", "trace", "convert", "--host", host, "--device", kineto, "-o", tmp_path / "t.et")
    assert read_trace(tmp_path / "t.et").nodes[0].duration == 5
