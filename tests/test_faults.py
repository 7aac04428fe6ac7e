"""A disk that fills up, and commands that share a cache."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from hotloop.dataset.sample import sample_programs
from hotloop.dataset.table import SAMPLES, read_rows
from hotloop.experiment.workflow.isolate import isolated
from hotloop.support.cache import Cache
from hotloop.support.errors import HotloopError

HOTLOOP = Path(sys.executable).with_name("hotloop")
KERNEL = """import dace
@dace.program
def scale(a: dace.float64[64, 64]):
    for j in range(64):
        for i in range(64):
            a[i, j] = 2 * a[i, j] + 1
"""
TUNE = [HOTLOOP, "tune", "kernel.py:scale", "--mode", "measure", "--max-candidates", "2", "--threads", "1"]


@pytest.fixture(autouse=True)
def kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kernel.py").write_text(KERNEL)


@pytest.fixture
def on_small_disk(namespaces, tmp_path, monkeypatch):
    """Runs a command with little room in `place`. Gives its last message and the files there."""
    (cache := tmp_path / "cache" / "hotloop").mkdir(parents=True)
    (cache / "headers").symlink_to(Cache("headers").folder.resolve())
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))

    def run(place, kilobytes, *command, status=1):
        Path(place).mkdir(exist_ok=True)
        script = f'mount -t tmpfs -o size={kilobytes}k tmpfs "$0"; "$@" >&2; s=$?; find "$0" -type f; exit $s'
        result = subprocess.run(
            ["unshare", "--mount", "sh", "-c", script, place, *command], text=True, capture_output=True
        )
        assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
        return result.stderr.strip().rpartition("\n")[2], result.stdout.splitlines()

    return run


@pytest.mark.slow
def test_tuning_on_a_full_disk_says_so_and_leaves_nothing(on_small_disk):
    message, left = on_small_disk("out", 8, *TUNE, "-o", "out/tuned")
    assert "No space left on device" in message and "out" in message
    assert not left and not Path("out/tuned/result.json").exists()


@pytest.mark.slow
def test_a_full_cache_costs_only_time(on_small_disk, tmp_path, monkeypatch):
    from hotloop.programs.load import load_program

    load_program("kernel.py:scale", {}).sdfg.save("kernel.sdfg")
    sample_programs([Path("kernel.sdfg")], Path("sampled.parquet"), schedules=1, seed=0)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = """from pathlib import Path
from hotloop.dataset.build import build_samples
build_samples(Path("sampled.parquet"), Path("built.parquet"))
"""
    _, left = on_small_disk("cache/hotloop/binaries", 12, sys.executable, "-c", code, status=0)
    assert not left and {row["status"] for row in read_rows(Path("built.parquet"), SAMPLES)} == {"ok"}


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("bytearray(2**60)", 1, "ran out of memory"),
        ("import mmap; mmap.mmap(-1, 2**60)", 1, "ran out of memory"),
        ("setrlimit(RLIMIT_FSIZE, (9, 9)); write_text(Path('big'), 'x' * 99)", 1, "big: File too large"),
        ("signal.default_int_handler(2, None)", 130, ""),
    ],
)
def test_a_limit_or_an_interrupt_prints_no_traceback(code, status, message):
    script = f"""import signal
from pathlib import Path
from resource import RLIMIT_FSIZE, setrlimit
from hotloop.support.errors import one_message
from hotloop.support.files import write_text
with one_message():
    {code}
"""
    result = subprocess.run([sys.executable, "-c", script], text=True, capture_output=True)
    assert result.returncode == status and message in result.stderr and result.stderr.count("\n") <= 1


def test_a_full_disk_is_not_the_failure_of_a_kernel():
    with pytest.raises(HotloopError, match="No space left on device"):
        isolated(lambda: Path("/dev/full").write_text("x"), 60)


@pytest.mark.slow
@pytest.mark.release
@pytest.mark.release
def test_two_commands_share_a_cache():
    commands = [subprocess.Popen([*TUNE, "-o", name]) for name in "ab"]
    assert [command.wait() for command in commands] == [0, 0]
    for name in "ab":
        candidates = json.loads(Path(name, "result.json").read_text())["candidates"]
        assert candidates and not [each for each in candidates if each["status"] in ("build_error", "crash")]
    assert not list(Cache("binaries").folder.glob("tmp*"))
