import gzip
import json

import pytest

from hotloop.schedule.action import actions
from hotloop.schedule.schedule import Schedule
from hotloop.support.errors import HotloopError

TEXT = "simplify; dace(LoopToMap); clean; tile(i0, 2, 32); fuse(i1, i2); fuse(i1, i3)"


def test_text_round_trips():
    assert str(Schedule.parse(TEXT)) == TEXT
    assert Schedule.parse(" clean() ;\n tile( i0,2 , 32 );") == Schedule.parse("clean; tile(i0, 2, 32)")
    assert Schedule.parse("") == Schedule()


def test_says_what_it_changes():
    assert Schedule.parse(TEXT).changes() == [
        "applied 1 of DaCe's transformations",
        "tiled 1 nest",
        "fused 2 pairs of loops",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("spin(i0)", "not an action. Use one of: .*balance, "),
        ("tile(i0, 2, 32", "not an action"),
        ("tile(i0, 2)", r"Write it as tile\(loop, depth, size\)"),
        ("unroll(i0, two)", r"Write it as unroll\(loop, factor\)"),
        ("clean; simplify", "can only open a schedule"),
    ],
)
def test_bad_text(text, message):
    with pytest.raises(HotloopError, match=message):
        Schedule.parse(text)


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda t: gzip.compress(t.encode()),
    ],
    ids=["plain", "BOM and CRLF", "gzip"],
)
def test_json_round_trips(encode, tmp_path):
    text = Schedule.parse(TEXT).to_json("kernel")
    assert json.loads(text) == {"version": 1, "program": "kernel", "actions": TEXT.split("; ")}
    (tmp_path / "schedule.json").write_bytes(encode(text))
    assert Schedule.read(tmp_path / "schedule.json") == Schedule.parse(TEXT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, ""),
        ("", ""),
        ('{"version": 1, "actions": ["cle', "not a schedule"),
        ("[]", "not a schedule"),
        ('{"version": 1}', "not a schedule"),
        ('{"version": "1", "actions": []}', "not a schedule"),
        ('{"version": 0, "actions": []}', "not a schedule"),
        ('{"version": 1, "actions": "clean"}', "not a schedule"),
        ('{"version": 1, "actions": [3]}', "not a schedule"),
        ('{"version": 2}', "Upgrade hotloop"),
        ('{"version": 1, "actions": ["spin"]}', "`spin` is not an action"),
    ],
)
def test_bad_files_are_named(text, message, tmp_path):
    if text is not None:
        (tmp_path / "schedule.json").write_text(text)
    with pytest.raises(HotloopError, match=f"schedule.json.*{message}"):
        Schedule.read(tmp_path / "schedule.json")


def test_the_manual_lists_every_action(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "schedules.md").read_text()
    assert [name for name in actions() if f"| `{name}" not in manual] == []
