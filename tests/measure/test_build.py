import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hotloop.codegen.header import precompile_header
from hotloop.codegen.toolchain import find_toolchain
from hotloop.measure.binary import Binary
from hotloop.measure.build import build
from hotloop.measure.call import call
from hotloop.measure.source import generate_source
from hotloop.support.cache import Cache
from hotloop.support.errors import MachineError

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


@pytest.mark.slow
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


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:5000], lambda old: bytes(len(old))])
def test_a_damaged_binary_is_built_again(sources, damage):
    batch = sources("r[0] = 71;")
    path = Path(build(batch)[0].path)
    data = path.read_bytes()
    path.unlink()  # This process may have it loaded.
    path.write_bytes(damage(data))
    assert list(map(result, build(batch))) == [71]
    assert path.read_bytes() != damage(data)


@pytest.mark.slow
@pytest.mark.release
def test_a_damaged_header_is_built_again(sources, tmp_path, monkeypatch):
    whole = precompile_header()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    header = Path(shutil.copy(whole, Cache("headers").folder))
    compiled = Path(shutil.copy(whole.with_suffix(".h.gch"), header.parent))
    assert precompile_header() == header
    # g++ reports the first as a lack of memory, and crashes on the second.
    for start in (200_000, 2_000_000):
        with compiled.open("r+b") as file:  # After it was checked, and at the same size.
            file.seek(start)
            file.write(bytes(compiled.stat().st_size // 2))
        assert list(map(result, build(sources(f"r[0] = {start};")))) == [start]
    os.truncate(compiled, 10**6)
    assert list(map(result, build(sources("r[0] = 73;")))) == [73]
    assert compiled.stat().st_size > 10**7


def test_a_cache_that_cannot_be_written_costs_only_time(sources, cache_home, tmp_path, monkeypatch):
    (spare := tmp_path / f"hotloop-cache-{os.getuid()}").mkdir(0o700)
    (spare / "headers").symlink_to(cache_home / "hotloop" / "headers")
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    batch = sources("r[0] = 81;")
    assert list(map(result, build(batch))) == [81]
    spare.chmod(0o777)
    with pytest.raises(MachineError, match="Set XDG_CACHE_HOME"):
        build(batch)


@pytest.fixture
def compiler_after(tmp_path, monkeypatch):
    """Names in CXX a script that runs some shell lines and then g++, with the usual precompiled header."""
    header, real = precompile_header(), find_toolchain().compiler
    monkeypatch.setattr("hotloop.measure.build.precompile_header", lambda *_, **__: header)

    def install(lines):
        script = tmp_path / "g++"
        script.write_text(f'#!/bin/sh\ncase "$*" in *unit.cpp*) {lines};; esac\nexec {real} "$@"\n')
        script.chmod(0o755)
        monkeypatch.setenv("CXX", str(script))

    return install


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("kill -9 $$", "was killed from outside"),
        ("ulimit -v 100000", "ran out of memory"),
        ("ulimit -f 1", "ulimit -f"),
        ('set -- "$@" -fuse-ld=absent', "cannot build an empty program"),
        ("exec /absent/g++", "cannot build an empty program"),
    ],
)
def test_a_fault_of_the_machine_is_no_failure_of_the_source(
    sources, compiler_after, tmp_path, monkeypatch, lines, message
):
    batch = sources("r[0] = 91;")
    compiler_after(lines)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(MachineError, match=message):
        build(batch)


def test_a_compiler_that_was_killed_once_runs_again(sources, compiler_after, tmp_path):
    batch = sources("r[0] = 92;")
    compiler_after(f"mkdir {tmp_path}/once 2>/dev/null && kill -9 $$")
    assert list(map(result, build(batch))) == [92]
    assert (tmp_path / "once").exists()
