import pytest

from hotloop.trace.et import messages
from hotloop.trace.et.file import read_trace, write_trace
from hotloop.trace.et.graph import Kind, Node, Trace, Type
from hotloop.trace.validate import validate
from tests.trace.recording import collective, compute, message, run_of

GROUPS = {"1": [0, 1], "2": [0, 1], "3": [0]}


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ([compute(0, 1, 9)], None, "on an absent id (node 0 'work' on 9)"),
        (
            [compute(0, 1, 2), compute(1, 1, 0), compute(2, 1, 1), compute(3, 1, 2)],
            None,
            "cycle (0 -> 2 -> 1 -> 0)",
        ),
        ([compute(0, 1, 0)], None, "depends on itself"),
        ([compute(0, 1), compute(0, 1)], None, "used twice"),
        ([Node(0, "x", Type.INVALID)], None, "no valid type"),
        ([Node(0, "x", Type.COLLECTIVE, attrs={"comm_type": 0})], None, "lacks comm_size"),
        ([Node(0, "x", Type.SEND, attrs={"comm_size": 1, "comm_tag": 0})], None, "lacks comm_dst"),
        ([collective(0, 1, is_cpu_op=True)], None, "is_cpu_op"),
        ([collective(0, 1, pg_name="dp")], None, "no number"),
        ([collective(0, 1, pg_name="3")], None, "lacks this rank"),
        ([collective(0, 1, kind=77)], None, "none of Chakra's"),
        ([message(0, 1, comm_dst=5)], None, "no other rank"),
        ([collective(0, 1)], [compute(0, 1)], "no partner on another rank"),
        ([message(0, 1, comm_dst=1)], [message(0, 1, comm_src=0, comm_tag=4)], "no partner"),
        ([collective(0, 1)], [collective(0, 1, kind=Kind.ALL_GATHER)], "another kind"),
        ([collective(0, 1)], [collective(0, 1, size=5)], "another size"),
        (
            [collective(0, 1, pg_name="1"), collective(1, 1, 0, pg_name="2")],
            [collective(0, 1, pg_name="2"), collective(1, 1, 0, pg_name="1")],
            "wait for each other",
        ),
    ],
)
def test_errors(first, second, cause):
    assert any(
        cause in str(each) for each in validate(run_of(first, second or first, groups=GROUPS)) if each.fatal
    )


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (collective(0, 1, kind=Kind.BARRIER), "aborts on a barrier"),
        (Node(0, "init", Type.METADATA), "METADATA"),
        (collective(0, 1, pg_name="9"), "needs a group file"),
    ],
)
def test_what_only_astra_sim_minds_is_a_warning(node, cause):
    problems = validate(run_of([node], [node]))
    assert [(cause in str(each), each.fatal) for each in problems] == [(True, False)] * 2


def test_a_sound_run_has_no_problem_whatever_its_ids():
    first = [compute(5, 1), collective(2, 1, 5, kind=Kind.ALL_TO_ALL), message(1, 1, 2, comm_dst=1)]
    second = [collective(0, 1, size=7, kind=Kind.ALL_TO_ALL), message(1, 1, 0, comm_src=0)]
    assert validate(run_of(first, second)) == []
    (alone,) = validate(run_of(first, second)[:1])
    assert "only 1 of 2 ranks" in str(alone) and not alone.fatal


def test_a_size_in_the_wrong_field_is_found(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(messages.FIELDS, "comm_size", "uint64_val")
        write_trace(Trace([collective(0, 1, size=987_654)]), tmp_path / "t.et")
    assert "comm_size is written as uint64_val" in str(*validate([read_trace(tmp_path / "t.et")]))
