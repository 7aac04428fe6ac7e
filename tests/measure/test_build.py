import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.call import call
from hotloop.measure.source import generate_source

SLOW_TO_COMPILE = """
template <int I> constexpr long spin() {
    long sum = 0;
    for (long i = 0; i < 1000; ++i) for (long j = 0; j < 1000; ++j) sum += i ^ j ^ I;
    return sum;
}
template <int I> constexpr long chain = spin<I>() + chain<I - 1>;
template <> constexpr long chain<0> = 0;
long total = chain<800>;
"""


@pytest.fixture
def sources(cpp):
    return lambda *codes, **options: [generate_source(cpp(code, **options), consume=True) for code in codes]


def result(binary):
    return call(binary, {"x": np.ones(2), "y": np.ones(2)}, {"N": 2})["__return"][0]


def inode(binary):
    return os.stat(binary.path).st_ino


def test_a_batch_is_one_library_and_is_cached(sources):
    batch = sources("r[0] = 11;", "r[0] = 12;", "r[0] = 11;")
    binaries = build(batch)
    assert list(map(result, binaries)) == [11, 12, 11]
    assert len(set(map(inode, binaries))) == 1
    assert build(batch, deadline=0) == binaries
    alone = build(batch, alone=True)
    assert list(map(result, alone)) == [11, 12, 11]
    assert len(set(map(inode, [*alone, *binaries]))) == 3


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("r[0] = nothing;", "'nothing' was not declared"),
        ("double absent(); r[0] = absent();", "undefined ref"),
    ],
)
def test_code_that_does_not_build_costs_one_row(sources, code, reason):
    first, broken, last = build(sources(f"r[0] = 21; r[1] = {len(code)};", code, "r[0] = 22;"))
    assert (result(first), result(last)) == (21, 22)
    assert broken.status == "build_error"
    assert reason in broken.reason


def test_code_that_takes_too_long_costs_one_row(sources):
    quick, slow = sources("r[0] = 31;", "r[0] = 32;")
    begin = time.monotonic()
    build(sources("r[0] = 33;"))
    timeout = 1 + 3 * (time.monotonic() - begin)  # Ample for the quick one, however busy the machine is.
    quick, slow = build([quick, replace(slow, body=SLOW_TO_COMPILE + slow.body)], timeout=timeout)
    assert result(quick) == 31
    assert slow.status == "build_timeout"


def test_nothing_is_built_after_the_deadline(sources):
    assert [item.status for item in build(sources("r[0] = 41;", "r[0] = 42;"), deadline=0)] == [
        "build_timeout"
    ] * 2


def test_global_code_does_not_reach_a_neighbour(sources):
    defines = sources("r[0] = VALUE;", "r[0] = VALUE + 1;", global_code="#define VALUE 51\n")
    counts = sources("r[0] = ++calls;", "r[0] = 10 * ++calls;", global_code="static int calls;\n")
    *built, lacking = build([*defines, *counts, *sources("r[0] = VALUE + 2;")], jobs=1)
    assert list(map(result, built)) == [51, 52, 1, 10]
    assert inode(built[0]) == inode(built[1])
    assert lacking.status == "build_error"


def test_concurrent_builds_share_a_cache_with_an_odd_name(sources, cache_home, tmp_path, monkeypatch):
    home = tmp_path / "caché $HOME 'x'"
    (home / "hotloop").mkdir(parents=True)
    (home / "hotloop" / "headers").symlink_to(cache_home / "hotloop" / "headers")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    batch = sources("r[0] = 61;", "r[0] = 62;")
    with ThreadPoolExecutor(2) as pool:
        for binaries in list(pool.map(build, [batch, batch[::-1]])):
            assert all(isinstance(binary, Binary) and str(home) in binary.path for binary in binaries)
            assert sorted(map(result, binaries)) == [61, 62]
