import contextlib

import pytest
import torch

from hotloop.accelerate import tuning
from hotloop.accelerate.builder import build_kernel_for
from hotloop.measure import schedstat


@pytest.fixture
def one_thread(monkeypatch):
    """With tiny tensors too, no race is close."""
    monkeypatch.setattr(schedstat, "BUSY", 1)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.compiler.reset()
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def tasks(monkeypatch):
    """All that is built. That happens in this process, which saves a second for each graph."""
    seen = []

    def build(given):
        seen.extend(given)
        return list(map(build_kernel_for, given))

    monkeypatch.setattr(tuning, "_builder", lambda: contextlib.nullcontext(build))
    return seen
