"""Lowers a function of tensors and runs its kernel, with no check or race in between."""

from dataclasses import replace

import torch

from hotloop.accelerate.builder import Task, build_kernel_for
from hotloop.accelerate.contest import entry_for
from hotloop.accelerate.judge import copies
from hotloop.accelerate.kernel import Kernel
from hotloop.accelerate.store import FASTER, LIBRARY, Entry, Record
from hotloop.codegen.c.kernel import kernel_parameters, write_kernel
from hotloop.importers.fx.function import lower
from hotloop.importers.fx.spec import Spec
from hotloop.runtime.kernel import build_kernel
from hotloop.tree.verify import verify


def scheduled(lowered, sizes=None, threads=1, choices=None):
    """The kernel, and what it was built from."""
    built = build_kernel_for(Task(lowered.fused, sizes or {}, threads, choices or {}))
    return Kernel(entry_for(lowered, built)), built


def unscheduled(lowered):
    verify(tree := replace(lowered.fused.tree, vector_math=True))
    library = build_kernel(write_kernel(tree, None)).read_bytes()
    return Kernel(Entry(Record(FASTER, parameters=kernel_parameters(tree, None)), {LIBRARY: library}))


def outcome(function, *inputs):
    """The kernel's results, and the inputs after it."""
    with torch.no_grad():
        outputs = list(map(Spec.of, function(*copies(inputs))))
        lowered, given = lower(function, list(map(Spec.of, inputs)), outputs), copies(inputs)
        kernel = scheduled(lowered)[0] if lowered.fused.layer else unscheduled(lowered)
        return kernel.bound(given, outputs, {})(), given


def operators_of(call):
    """PyTorch's that it runs."""
    with torch.profiler.profile() as profile:
        call()
    return {event.name.rpartition("::")[2] for event in profile.events()}
