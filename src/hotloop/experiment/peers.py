"""Other compilers of NumPy code, which can join the comparison."""

import importlib.util
import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hotloop.measure.python import compile_with_docc
from hotloop.programs.program import NumpyReference, Program
from hotloop.search.forks import run_tasks
from hotloop.support.errors import HotloopError

PEERS = ("numba", "docc")
_PROBE_S = 120.0


def require_peer(name: str) -> None:
    """A peer that is not installed would count as one that failed."""
    if importlib.util.find_spec(name) is None:
        raise HotloopError(f"The peer {name} is not installed. Run: .venv/bin/pip install -r envs/peers.txt")
    if name == "docc" and not shutil.which("clang++-21"):
        raise HotloopError("The peer docc needs clang++-21 on PATH. docs/install.md says where to get it.")


def require_working_docc() -> None:
    """Tells a broken installation from a kernel that docc cannot compile."""
    (answer, *_), *_ = run_tasks([_try_docc], _PROBE_S)
    if answer is not True:
        raise HotloopError(
            f"The peer docc cannot run a matrix product ({getattr(answer, 'reason', 'a wrong result')}). "
            "See docs/install.md, or take it out of compare.peers."
        )


def _product(a: Any, b: Any, c: Any) -> None:
    c[:] = a @ b


def _try_docc() -> Iterator[bool]:
    a, b, c = np.ones((3, 40, 40))
    compile_with_docc(_product, (a, b, c))(a, b, c)
    yield bool((c == 40).all())


def versions(program: Program, peer: str) -> dict[str, NumpyReference]:
    """Each way of running the program with the peer, by a name for it. The fastest one counts."""
    if peer == "numba" and program.numba:
        return dict(program.numba)
    compilers = ("numba", "numba parallel") if peer == "numba" else ("docc",)
    return {name: replace(program.numpy, compiler=name) for name in compilers if program.numpy}
