import pytest

from hotloop.support.errors import HotloopError
from hotloop.trace.convert.text import workload_traces
from hotloop.trace.validate import validate

LAYERS = "a -1 1 ALLTOALL 10 2 ALLTOALL 20 3 NONE 0 9\nb -1 4 NONE 0 5 ALLGATHER 50 6 ALLREDUCE 60 9\n"


def graph(tmp_path, head, passes=1):
    (tmp_path / "w.txt").write_text(f"\ufeff{head}\n2\n{LAYERS}\n".replace("\n", "\r\n"))
    traces = list(workload_traces(tmp_path / "w.txt", 2, passes))
    assert validate(traces) == []
    names = [node.name.split("NODE_")[1] for node in traces[1].nodes]
    return [
        f"{names[n.id]}={n.duration or n.size}<{','.join(names[dep] for dep in n.data_deps)}"
        for n in traces[1].nodes
    ]


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("MICRO", "b_ALLREDUCE=60<"),
        (
            "DATA",
            "a_FWD=1< b_FWD=4<a_FWD b_BWD_WG=6<b_FWD b_ALLREDUCE=60<b_BWD_WG "
            "b_BWD_IG=5<b_BWD_WG a_BWD_WG=3<b_BWD_IG",
        ),
        (
            "HYBRID_DATA_MODEL",
            "a_FWD=1< a_ALLTOALL=10<a_FWD b_FWD=4<a_ALLTOALL b_BWD_IG=5<b_FWD "
            "b_ALLGATHER=50<b_BWD_IG b_BWD_WG=6<b_BWD_IG "
            "b_ALLREDUCE=60<b_BWD_WG a_BWD_IG=2<b_ALLGATHER,b_BWD_WG a_BWD_WG=3<a_BWD_IG",
        ),
        (
            "HYBRID_DLRM 0",
            "a_FWD=1< a_ALLTOALL=10<a_FWD b_FWD=4<a_FWD b_BWD_WG=6<b_FWD "
            "b_ALLREDUCE=60<b_BWD_WG b_BWD_IG=5<b_BWD_WG "
            "a_ALLTOALL=20<b_BWD_IG a_BWD_WG=3<b_BWD_IG,a_ALLTOALL",
        ),
    ],
)
def test_each_parallelism_has_its_graph(tmp_path, head, expected):
    assert graph(tmp_path, head) == expected.split()


def test_the_next_pass_waits_for_the_weights(tmp_path):
    assert graph(tmp_path, "DATA", 2)[6:8] == ["a_FWD=1<a_BWD_WG", "b_FWD=4<b_ALLREDUCE,a_FWD"]
    assert not any("ALLREDUCE" in each for each in graph(tmp_path, "MODEL"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"PIPELINE\n2\n{LAYERS}", "line 1: 'PIPELINE' is none of"),
        (f"DATA\n3\n{LAYERS}", "line 2: announces 3 layers, and 2 follow"),
        (f"DATA\n2\n{LAYERS[:-9]}", "line 4: has 10 columns"),
        (f"DATA\n2\n{LAYERS.replace('ALLGATHER', 'ALLGATER')}", "line 4: 'ALLGATER'"),
        (f"DATA\n2\n{LAYERS.replace('20', '2e1')}", "line 3: column 8"),
        (f"HYBRID_DLRM\n2\n{LAYERS}", "line 1: column 2"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "w.txt").write_text(text)
    with pytest.raises(HotloopError, match=f"w.txt, {message}"):
        workload_traces(tmp_path / "w.txt", 2, 1)
