import gzip
import subprocess
import sys
from dataclasses import astuple, replace
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.support.errors import HotloopError
from hotloop.trace.et import file, messages
from hotloop.trace.et.file import read_trace, write_trace
from hotloop.trace.et.folder import read_traces, write_traces
from hotloop.trace.et.graph import Arguments, Node, Trace
from hotloop.trace.et.values import describe_shapes, parse
from tests.trace.recording import collective, compute, run_of

IDS = st.integers(0, 2**64 - 1)
TIMES = st.integers(0, 2**50)
VALUES = st.one_of(
    st.booleans(), st.integers(-(2**63), 2**64 - 1), st.text(), st.binary(), st.lists(st.text(), min_size=1)
)
NODES = st.builds(
    Node, IDS, st.text(), st.integers(1, 7), st.lists(IDS), st.lists(IDS), TIMES, TIMES,
    st.dictionaries(st.sampled_from("abc"), VALUES), st.builds(Arguments, st.text(), st.text(), st.text()),
)  # fmt: skip


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(NODES, min_size=1, max_size=3), st.sampled_from(["é t.et", "t.et.gz"]))
def test_a_trace_comes_back_as_it_was_written(tmp_path_factory, nodes, name):
    path = tmp_path_factory.mktemp("et") / name
    write_trace(Trace(nodes, 3, 4, {"1": [2, 3]}, ["a note"], {"pid": 9}), path)
    back = read_trace(path)
    assert list(map(astuple, back.nodes)) == list(map(astuple, nodes))
    assert (back.rank, back.world_size, back.groups, back.notes, back.metadata) == (
        3,
        4,
        {"1": [2, 3]},
        ["a note"],
        {"pid": 9},
    )


def test_the_bytes_are_those_of_chakras_field_numbers(tmp_path):
    node = collective(1, 3, 0, size=2)
    node.name = "c"
    write_trace(Trace([node]), tmp_path / "t.et")
    # A comm_type of 0 is written too, and both attributes are int64_val, field 9.
    attributes = b"\x52\x0d\x0a\x09comm_type\x48\x00" + b"\x52\x0d\x0a\x09comm_size\x48\x02"
    body = b"\x08\x01\x12\x01c\x18\x07\x2a\x01\x00\x38\x03" + attributes
    assert (tmp_path / "t.et").read_bytes().endswith(bytes([len(body)]) + body)


def test_the_descriptor_is_that_of_the_proto_file(tmp_path):
    folder = Path(messages.__file__).parent
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"-o{tmp_path}/d", "et.proto"],
        cwd=folder,
        check=True,
    )
    new, kept = (
        descriptor_pb2.FileDescriptorSet.FromString(each.read_bytes())
        for each in (tmp_path / "d", folder / "et.desc")
    )
    assert new == kept


def test_a_file_that_is_cut_off_anywhere_is_refused(tmp_path):
    write_trace(Trace([compute(0, 5), collective(1, 5, 0)]), path := tmp_path / "t.et")
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(HotloopError, match=r"t\.et: (cut off|the file is empty)"):
            read_trace(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n  "schema": 1}', "is JSON"),
        (b"\x00\x03\xff\xff\xff", r"node record 1 \(byte 1\)"),
        (b"\x00" * 9, "byte 1 is empty"),
    ],
)
def test_other_files_are_refused(tmp_path, data, message):
    (tmp_path / "t.et").write_bytes(data)
    with pytest.raises(HotloopError, match=message):
        read_trace(tmp_path / "t.et")


def test_a_newer_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT", replace(file.FORMAT, migrations=(dict,)))
        write_trace(Trace([compute(0, 5)]), tmp_path / "t.et")
    with pytest.raises(HotloopError, match="Upgrade hotloop"):
        read_trace(tmp_path / "t.et")


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, lambda data: gzip.compress(data) + gzip.compress(b"0" * 99)]
)
def test_the_size_limit_holds_unpacked(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(file, "MAX_BYTES", 2000)
    (tmp_path / "t.et").write_bytes(pack(b"0" * 2001))
    with pytest.raises(HotloopError, match="larger than the limit"):
        read_trace(tmp_path / "t.et")


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_any_rank_may_be_missing(tmp_path, rank):
    write_traces(run_of(*[[compute(0, 1)]] * 3), range(3), tmp_path)
    assert len(read_traces(tmp_path)) == len(read_traces(tmp_path / "trace")) == 3
    (tmp_path / f"trace.{rank}.et").unlink()
    assert [(each.rank, each.world_size) for each in read_traces(tmp_path)] == [
        (n, 3) for n in range(3) if n != rank
    ]
    write_trace(Trace([compute(0, 1)], rank, 4), tmp_path / f"trace.{rank}.et")
    with pytest.raises(HotloopError, match="is from a run of 3 ranks"):
        read_traces(tmp_path)


def test_a_smaller_run_does_not_mix_with_a_larger_one(tmp_path):
    write_traces(run_of(*[[compute(0, 1)]] * 3), range(3), tmp_path)
    with pytest.raises(HotloopError, match="more ranks"):
        write_traces(run_of([compute(0, 2)]), range(1), tmp_path)
    assert read_traces(tmp_path)[0].nodes[0].duration == 1


@pytest.mark.parametrize("value", [[], [[1, "cpu"], -0.5], [True, "<None>"], ["it's", 'a "b"', "\\"]])
def test_recorded_values_parse(value):
    assert parse(repr(value)) == value


def test_text_that_is_no_list_runs_nothing():
    assert parse("[__import__('os').abort()]") == parse("[" * 5000) == []


def test_shapes_are_those_of_the_tensors():
    types = [
        "Tensor(float)",
        "GenericList[Int]",
        "GenericList[Tensor(c10::Half),Tensor(bool)]",
        "Tensor(nullptr (uninitialized))",
    ]
    assert describe_shapes(Arguments("", "[[2, 3], [[]], [[4], []], []]", repr(types))) == "2x3, 4, scalar"
