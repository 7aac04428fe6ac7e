"""hotloop from a wheel and from a git URL, away from the checkout and with no environment activated."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
MODEL = "import torch\ndef build():\n    return torch.nn.Linear(8, 4), torch.ones(2, 8)\n"
KERNEL = "import dace\n@dace.program\ndef double(a: dace.float64[512]):\n    a[:] = 2 * a\n"


def run(*command, **options):
    result = subprocess.run(command, text=True, capture_output=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def install(folder, source):
    """A new environment that borrows the dependencies of this one. Gives its folder of packages."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    run(folder / "bin/python", "-m", "pip", "install", *options, source)
    return packages


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT)
    return install(folder / "env", next(folder.glob("*.whl")))


def test_each_lane_runs_from_a_wheel(from_wheel, tmp_path):
    environment = from_wheel.parents[2]
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "kernel.py").write_text(KERNEL)
    outside = {"cwd": tmp_path, "env": os.environ | {"PATH": os.defpath, "PYTHONPATH": ""}}
    where = run(environment / "bin/python", "-c", "import hotloop; print(hotloop.__file__)", **outside)
    assert Path(where.strip()).is_relative_to(from_wheel)
    for command in (
        "run -n reference_figures",
        "run -n --profile slurm",
        "tune kernel.py:double --max-candidates 1 -o tuned",
        "trace capture model.py:build --ranks 1 --steps 1 -o recorded",
        "trace report recorded",
        "bench model.py:build --backends iree-cpu --no-search-flags --threads 1 --seconds 0.05 -o compared",
    ):
        run(environment / "bin/hotloop", *command.split(), **outside)
    for made in ("tuned/tuned.sdfg", "compared/results.csv", "report.html"):
        assert (tmp_path / made).is_file()


@pytest.mark.release
def test_a_git_url_installs_the_same_files(from_wheel, tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs git, and a git checkout")
    for name in run("git", "-C", ROOT, "ls-files", "-z", "-co", "--exclude-standard").split("\0"):
        if name and os.path.lexists(ROOT / name):
            (copy := tmp_path / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy, follow_symlinks=False)
    git = ["git", "-C", tmp_path / "repository", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "-Af"], ["commit", "-m", "A copy"]):
        run(*git, *step)
    from_git = install(tmp_path / "env", f"git+{(tmp_path / 'repository').as_uri()}")

    def contents(packages):
        files = [path for path in (packages / "hotloop").rglob("*") if path.is_file()]
        return {path.relative_to(packages): path.read_bytes() for path in files if path.suffix != ".pyc"}

    assert contents(from_git) == contents(from_wheel)
