"""Real GPU traces, against the values that are known of them."""

from collections import Counter

import pytest

from hotloop.trace.convert.files import convert_folder
from hotloop.trace.convert.rank import convert
from hotloop.trace.et.file import read_trace
from hotloop.trace.et.folder import read_traces
from hotloop.trace.et.graph import COMMUNICATION
from hotloop.trace.pytorch.link import link_files
from hotloop.trace.simulate import schedule
from hotloop.trace.validate import validate
from tests.trace.recording import analyse


def pair(folder, host="host.0"):
    return convert(link_files(folder / f"{host}.json.gz", folder / "kineto.0.json.gz"))


def counts(trace):
    """Of device work, transfers and their bytes."""
    found = Counter(
        n.transfer if n.type in COMMUNICATION else n.attrs["role"]
        for n in trace.nodes
        if not (n.on_host or n.is_stall)
    )
    return dict(found), sum(node.size for node in trace.nodes)


def errors(traces):
    return [str(problem) for problem in validate(traces) if problem.fatal]


@pytest.mark.parametrize("host", ["host.0", "host_1.1.0_rfid_plus1"])
@pytest.mark.slow
def test_resnet(public, host):
    trace = pair(public / "resnet_ddp_a100", host)
    assert counts(trace) == (
        {"kernel": 2679, "copy": 960, "memset": 114, "all_reduce": 15, "broadcast": 6},
        307_323_096,
    )
    assert errors([trace]) == [] and schedule.run([trace]).micros == pytest.approx(667_000, rel=0.1)


def test_dlrm(public, tmp_path):
    convert_folder(public / "dlrm_8xv100", tmp_path)
    traces = read_traces(tmp_path)
    assert counts(traces[0]) == ({"kernel": 237, "copy": 16, "all_to_all": 5, "all_reduce": 3}, 2_549_700)
    assert len(traces) == 8 and validate(traces) == []
    assert schedule.run(traces).micros == pytest.approx(14_455, rel=0.1)


def test_a_profile_without_steps_and_one_that_covers_more(public):
    small, window = pair(public / "simple_add_a100"), pair(public / "linear_2080ti")
    assert counts(small) == ({"kernel": 4}, 0) and errors([small]) == errors([window]) == []
    assert "covers more" in window.notes[0] and counts(window)[0]["kernel"] == pytest.approx(
        8716 / 40, rel=0.05
    )


def test_files_alone(public):
    amd, streams = (
        convert(link_files(None, public / "kineto_only" / f"{name}.json.gz"))
        for name in ("mi250", "event_sync_multi_stream")
    )
    host = convert(link_files(public / "chakra_tests" / "host_1.0.2.json.gz", None))
    assert counts(amd)[0] == {"kernel": 14, "copy": 2} and counts(streams)[0] == {"kernel": 3, "memset": 3}
    assert "all_gather" in counts(host)[0] and errors([amd]) == errors([streams]) == errors([host]) == []


def test_mlcommons_own_ets(public):
    feeder = read_trace(public / "chakra_tests" / "feeder.0.et.gz")
    assert len(feeder.nodes) == 3664
    assert [problem.count for problem in validate([feeder]) if "absent id" in problem.cause] == [1277]
    summary = analyse([read_trace(public / "resnet_ddp_a100" / "upstream.0.et.gz")])
    assert summary["steps"] == 3
    assert 3 * sum(row["bytes"] for row in summary["communication"]) == pytest.approx(307_323_096)
