import codecs
import gzip
import json
from dataclasses import astuple
from random import Random

import pytest

from hotloop.support.errors import HotloopError
from hotloop.trace.convert.files import convert_folder, convert_rank
from hotloop.trace.convert.rank import convert
from hotloop.trace.convert.recordings import Sources
from hotloop.trace.et.file import read_trace
from hotloop.trace.pytorch.align import align
from hotloop.trace.pytorch.link import link_files
from hotloop.trace.pytorch.linked import read_linked, write_linked
from tests.trace.recording import Recording, T, named, waits_for


def steps(count=60, **more):
    recording = Recording(**more)
    for n in range(count):
        recording.op(f"aten::op{n * n % 7}", 100 * n, 100 * n + 10 + n, [T(n + 1)], [T(n + 2)])
    return recording.kernel("kernel", 2, 20, 30)


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def times(linked):
    return {op.id: event.dur for event, op in linked.pairs.items()}


@pytest.mark.parametrize(
    "schema", ["1.0.1", "1.0.2-chakra.0.0.4", "1.1.1-chakra.1.0.0", "1.2.0-chakra.2.0.0"]
)
def test_every_schema_links_and_a_newer_one_warns(tmp_path, schema):
    linked = link_files(*steps(schema=schema).save(tmp_path))
    assert "60 of 60 host ops (100%) by record-function id" in linked.summary
    assert ["newer" in note for note in linked.notes] == [True] * schema.startswith("1.2")
    assert convert(linked).nodes[0].inputs.values == "[[1001, 1, 0, 4, 4, 'cpu']]"


@pytest.mark.parametrize("shift", [None, 1, 7])
def test_absent_or_shifted_ids_give_way_to_alignment(tmp_path, shift):
    right, recording = times(link_files(*steps().save(tmp_path))), steps()
    for event in recording.events[:60]:
        event["args"]["Record function id"] = (shift and event["args"]["Record function id"] + shift) or 0
    linked = link_files(*recording.save(tmp_path))
    assert "order of their names" in linked.summary and times(linked) == right


@pytest.mark.parametrize(("renamed", "passes"), [(6, True), (7, False)])
def test_nine_in_ten_ops_must_find_a_partner(tmp_path, renamed, passes):
    recording = steps()
    for event in recording.events[20 : 20 + renamed]:
        event["name"] = "other"
    if passes:
        trace = recording.converted(tmp_path)
        assert sum(bool(node.inputs.values) for node in trace.nodes) == 60 and "6 host ops" in trace.notes[-1]
    else:
        with pytest.raises(HotloopError, match="do not belong together: only 53 of 60"):
            recording.converted(tmp_path)


@pytest.mark.parametrize("seed", range(10))
def test_alignment_survives_gaps_and_finds_its_place_in_a_longer_trace(seed):
    rng = Random(seed)
    names = [rng.randrange(30) for _ in range(5000)]
    kept = [n for n in range(2000, 2600) if rng.random() > 0.02]
    pairs = align([names[n] for n in kept], names)
    assert sum(kept[i] == j for i, j in pairs) > 0.95 * len(kept)
    assert len(align([rng.randrange(30) for _ in range(600)], names)) < 300


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
    ],
)
def test_files_as_people_save_them_give_the_same_et(tmp_path, save):
    files = steps().save(tmp_path / "été 1")
    convert_rank([Sources(*files)], tmp_path / "clean.et")
    for path in files:
        path.write_bytes(save(path.read_bytes()))
    convert_rank([Sources(*files)], tmp_path / "saved.et")
    assert (tmp_path / "saved.et").read_bytes() == (tmp_path / "clean.et").read_bytes()


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], r"cut off at line \d+"),
        (
            lambda data: data.replace(b'"aten::op2"', b"label", 1),
            r"invalid JSON at line \d+, column \d+.*label",
        ),
        (lambda data: b"", "empty"),
        (lambda data: b"[1]", "is no .* trace"),
        (lambda data: b'{"x": ' + b"[" * 10**5, "nested too deeply"),
        (lambda data: gzip.compress(data)[:-20], "gzip data is cut off"),
        (lambda data: data.replace(b'"aten::op2"', b"3", 1), "Expected `str`"),
    ],
)
def test_a_damaged_file_is_named_and_leaves_no_output(tmp_path, side, damage, message):
    steps(rank=0, world=2).save(tmp_path)
    path = steps(rank=1, world=2).save(tmp_path)[side]
    path.write_bytes(damage(path.read_bytes()))
    before = set(tmp_path.iterdir())
    with pytest.raises(HotloopError, match=f"{path.name}: .*{message}"):
        convert_folder(tmp_path, tmp_path / "et")
    assert set(tmp_path.iterdir()) == before


def test_files_of_two_processes_link_with_a_warning(tmp_path):
    host, kineto = steps().save(tmp_path)
    edit(host, lambda document: document.update(pid=8))
    assert ["different processes" in note for note in link_files(host, kineto).notes] == [True]


def test_swapped_files_are_recognised(tmp_path):
    host, kineto = steps().save(tmp_path)
    for files in ((kineto, host), (None, host)):
        with pytest.raises(HotloopError, match="Swap the two files"):
            link_files(*files)


@pytest.mark.parametrize(("gone", "rank"), [("host.1", 1), ("kineto.0", 0)])
def test_half_of_a_ranks_pair_is_named(tmp_path, gone, rank):
    for each in range(3):
        steps(rank=each, world=3).save(tmp_path)
    for path in tmp_path.glob(f"{gone}.json"):
        path.unlink()
    with pytest.raises(HotloopError, match=f"rank {rank} is missing"):
        convert_folder(tmp_path, tmp_path / "et")
    assert not (tmp_path / "et").exists()


def test_either_file_converts_alone_and_says_what_is_missing(tmp_path):
    host, kineto = steps().save(tmp_path)
    untimed, bare = convert(link_files(host, None)), convert(link_files(None, kineto))
    assert "all times are 0" in untimed.notes[0] and not any(node.duration for node in untimed.nodes)
    assert [node.data_deps for node in untimed.nodes[:3]] == [[], [0], [1]]
    assert "no host trace" in bare.notes[0] and named(bare, "kernel").duration == 10


def test_our_linked_file_loses_nothing(tmp_path):
    linked = link_files(*steps().call("cudaDeviceSynchronize", 5, 35).save(tmp_path))
    write_linked(linked, tmp_path / "linked.json")
    direct, through = convert(linked), convert(read_linked(tmp_path / "linked.json"))
    assert list(map(astuple, through.nodes)) == list(map(astuple, direct.nodes))


def test_a_linked_file_without_our_part_converts_too(tmp_path):
    write_linked(link_files(*steps().save(tmp_path)), path := tmp_path / "linked.json")
    edit(path, lambda document: document.pop("hotloop"))
    convert_rank([Sources(linked=path)], tmp_path / "t.et")
    trace = read_trace(tmp_path / "t.et")
    assert (named(trace, "kernel").duration, named(trace, "kernel").ctrl_deps) == (10, [0])
    assert sum(node.duration for node in trace.nodes if node.on_host) == 5969


def test_a_step_without_a_time_lasts_as_long_as_its_ops(tmp_path):
    recording = Recording().op("ProfilerStep#4", 0, 50).op("aten::a", 5, 9).op("aten::b", 20, 30)
    write_linked(link_files(*recording.save(tmp_path)), path := tmp_path / "linked.json")
    edit(path, lambda document: (document.pop("hotloop"), document["nodes"][1].pop("ts")))
    step = convert(read_linked(path)).nodes[0]
    assert (step.attrs["step"], step.attrs["span_micros"]) == (4, 25)


def test_an_op_whose_parent_is_missing_is_kept(tmp_path):
    host, kineto = Recording().op("outer", 0, 50).op("aten::a", 5, 9).op("aten::b", 20, 30).save(tmp_path)
    edit(host, lambda document: document["nodes"].pop(2))
    for files in ((host, kineto), (host, None)):
        assert waits_for(convert(link_files(*files)), "aten::b", "aten::a")
