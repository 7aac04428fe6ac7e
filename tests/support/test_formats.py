from dataclasses import dataclass

import pytest

from hotloop.support.errors import HotloopError
from hotloop.support.formats import Format

FIRST = Format("a timing", "Time it again.")
THIRD = Format(
    "a timing",
    "Time it again.",
    migrations=(lambda old: {"us": old["ms"] * 1000}, lambda old: {"ns": old["us"] * 1000}),
)


@dataclass
class Timing:
    ns: int


def test_an_earlier_version_goes_through_every_migration(tmp_path):
    FIRST.write(path := tmp_path / "timing.json", {"ms": 2})
    assert THIRD.read(path, Timing) == Timing(2_000_000)
    assert THIRD.read_whole(path) == {"ns": 2_000_000, "version": 3}
    THIRD.write(path, {"ns": 5})
    assert THIRD.read(path, Timing) == Timing(5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 4}', "version 4 is from a newer hotloop.*Upgrade"),
        ('{"version": true, "ms": 2}', "version is missing"),
        ("[]", "version is missing"),
        ('{"version": 1}', "not a timing.*ms"),
        ('{"version": 3, "ns": "5"}', r"Expected `int`.*\$\.ns.*Time it again"),
        ('{"version": 3, "n', "invalid JSON"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "timing.json").write_text(text)
    with pytest.raises(HotloopError, match=f"timing.json: .*{cause}"):
        THIRD.read(path, Timing)
