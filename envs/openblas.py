"""Provides an OpenBLAS that plain DaCe finds: the system's, else apt's, else conda-forge's."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

# The OpenMP build shares its threads with the generated code; a pthreads build would compete with it.
APT = ["apt-get", "install", "-y", "libopenblas-openmp-dev", "liblapacke-dev"]
CONDA = ["create", "-qy", "--override-channels", "-c", "conda-forge", "openblas=*=*openmp*"]
# Outside the checkout, because Python's `find_library` fails on a path with spaces.
HOME = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "hotloop" / "openblas"
HOOK = Path(sysconfig.get_path("purelib")) / "hotloop_openblas.pth"


def succeeds(*command: str | Path, quiet: bool = False) -> bool:
    if not shutil.which(command[0]):
        return False
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=quiet).returncode == 0


def found() -> bool:
    """Asks a new interpreter, which sees what has just been installed."""
    probe = "from hotloop.codegen.toolchain import find_openblas; assert find_openblas()"
    return succeeds(sys.executable, "-c", probe, quiet=True)


def through_apt() -> bool:
    prefix = ["env", "DEBIAN_FRONTEND=noninteractive"]
    prefix = prefix if os.geteuid() == 0 else ["sudo", "-n", *prefix]
    if not succeeds(*prefix, "apt-get", "--version", quiet=True):
        return False
    print("hotloop: installing OpenBLAS with apt", flush=True)
    succeeds(*prefix, "apt-get", "update", "-q")
    return succeeds(*prefix, *APT) and found()


def through_conda() -> bool:
    if not (conda := next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)):
        return False
    prefix, include, lib = HOME / "conda", HOME / "include", HOME / "lib"
    if not (lib / "liblapacke.so").exists():
        print(f"hotloop: installing OpenBLAS with {conda} in {HOME}", flush=True)
        shutil.rmtree(HOME, ignore_errors=True)
        if not succeeds(conda, *CONDA, "-p", prefix):
            return False
        # Only OpenBLAS is put on the search paths: conda's libgomp and omp.h would replace the compiler's.
        for folder, patterns in {
            include: "*blas*.h lapack*.h",
            lib: "libopenblas.so* libgfortran.so.* libquadmath.so.*",
        }.items():
            folder.mkdir()
            for file in (
                file for pattern in patterns.split() for file in (prefix / folder.name).glob(pattern)
            ):
                (folder / file.name).symlink_to(file)
        for name in ("blas", "cblas", "lapack", "lapacke"):
            (lib / f"lib{name}.so").symlink_to("libopenblas.so")
    # Python runs this line at start-up, so DaCe finds the library without hotloop and without activation.
    paths = {"CPATH": include, "CMAKE_PREFIX_PATH": HOME}
    paths |= dict.fromkeys(["LIBRARY_PATH", "LD_LIBRARY_PATH", "LD_RUN_PATH"], lib)
    joined = "':'.join(dict.fromkeys(filter(None, [v, *__import__('os').getenv(k, '').split(':')])))"
    items = [(name, str(path)) for name, path in paths.items()]
    HOOK.write_text(f"import os; os.environ.update({{k: {joined} for k, v in {items!a}}})\n")
    if not (works := found()):
        HOOK.unlink()
    return works


if __name__ == "__main__" and not (found() or through_apt() or through_conda()):
    command = " ".join(APT) if shutil.which("apt-get") else "dnf install -y openblas-devel"
    sys.exit(f"hotloop: no OpenBLAS, so results will say that they had no BLAS. To get it: sudo {command}")
