"""Only the nests that changed are timed, and the others count as they did for the leader."""

import pytest

from hotloop.measure.group import NestMeasurement
from hotloop.search.nests import shared_ends, whole


@pytest.mark.parametrize(
    "leader, candidate, ends",
    [
        ("abcde", "aXcde", (1, 2)),
        ("abcde", "Xbcde", (0, 3)),
        ("abcde", "abcdX", (4, 0)),
        ("abcde", "aXde", (1, 1)),
        ("abcde", "aXYZcde", (1, 2)),
        ("abc", "abc", (2, 0)),
        ("aaaa", "aaa", (2, 0)),
    ],
)
def test_the_changed_nests_and_the_next_one_are_timed(leader, candidate, ends):
    assert shared_ends(leader, candidate) == ends


def test_noise_in_unchanged_nests_does_not_count():
    result = NestMeasurement("ok", nests=(90.0, 1.0, 4.0), anchor_nests=(50.0, 2.0, 1.0, 4.0, 30.0))
    assert (whole(result, 1, 1).median_s, whole(result, 1, 1).anchor_s) == (85.0, 87.0)
