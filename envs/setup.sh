#!/bin/sh
# Creates .venv from the lock. Once that is done, it returns at once.
set -eu
cd "$(dirname "$0")/.."

fail() {
    echo "hotloop: $*" >&2
    exit 1
}

compiler=${CXX:-g++}
command -v "${compiler%% *}" >/dev/null ||
    fail "no C++ compiler '$compiler'. Install g++ (Debian and Ubuntu: apt-get install g++), or name one in CXX."

# A second `make` waits for the first.
if command -v flock >/dev/null; then
    exec 9<envs/setup.sh
    flock 9 2>/dev/null || true
fi

# A half-installed package looks installed to pip, and a moved environment keeps its old paths.
here=$(pwd -P)
if [ -e .venv/.unfinished ] || [ ! -x .venv/bin/python ] || [ ! -e .venv/bin/pip ] ||
    { [ -e .venv/.home ] && [ "$(cat .venv/.home)" != "$here" ]; }; then
    rm -rf .venv
    hash -r
    python=${1:-python3}
    "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' ||
        fail "'$python' is not Python 3.11 to 3.14. Name one that is: make setup PYTHON=python3.12"
    mkdir .venv
    touch .venv/.unfinished
    "$python" -m venv .venv ||
        fail "'$python' cannot create an environment. On Debian and Ubuntu: apt-get install python3-venv"
fi

wanted=$(cat envs/requirements.txt envs/cuda-constraints.txt pyproject.toml | cksum)
if [ "$(cat .venv/.installed 2>/dev/null)" != "$wanted" ]; then
    touch .venv/.unfinished
    .venv/bin/python -m pip install -r envs/requirements.txt -c envs/cuda-constraints.txt &&
        .venv/bin/python -m pip install --no-deps --no-build-isolation -e . ||
        fail "pip could not install the packages; its message is above. Run make again once that is mended."
    case $here in *" "*) echo "hotloop: this path has a space, so DaCe's own compile() fails with BLAS." >&2 ;; esac
    echo "$here" >.venv/.home
    echo "$wanted" >.venv/.installed
    rm -f .venv/.unfinished .venv/.openblas
fi

# Without OpenBLAS this is tried again next time, and everything else still works.
if [ ! -e .venv/.openblas ] && .venv/bin/python envs/openblas.py; then
    touch .venv/.openblas
fi
