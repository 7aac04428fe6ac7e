"""Whether a kernel may run: it has to match the Python function, and to be no slower."""

import math
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from typing import Any

from hotloop.dispatch.checking import Example, KernelFailed, Outcome
from hotloop.dispatch.shrinking import TooLong, at_most, shrunk
from hotloop.dispatch.variant import GROWTH, MATCH, OVERLAP, THREAD_THRESHOLDS, Loaded
from hotloop.runtime.launch import MISS

_PATIENCE_S = 1.0
_SLOWDOWN = {False: 10, True: 200}
"""About how much longer Python takes than a kernel, without loops of its own and with them."""
_LEAST_SIZE = 2**12
_FAST_ENOUGH = 0.97
_SHORT_S = 0.03
_WAKING_S = 5e-4
"""What threads can cost a part that runs between other code, where BLAS's idle threads hold their cores."""
_TINY_S = 1e-4
"""No other schedule is built for a kernel that loses a race as short as this."""


def admit(first: Loaded, others: Iterable[Loaded], example: Example, size: int) -> tuple[Loaded, Any]:
    """The best kernel, with the verdict in its variant, and the call's value if Python has made the call.

    `others` are tried while none is right and fast enough. Without a verdict, the limit stays as it was.
    """
    try:
        got = example.with_kernel(first)
    except KernelFailed as failure:
        value = example.really().value
        if failure.args != (OVERLAP,):
            _record(first, size, "the kernel gave up where Python went on, as at an integer beyond 64 bits")
        return first, value
    _choose_threads(first, example, got.seconds)
    if _passes_when_smaller(first, example, got.seconds):
        _record(first, size)
        return first, MISS
    wanted = example.really()
    return best_of(first, others, example, got, wanted, size), wanted.value


def best_of(
    loaded: Loaded, others: Iterable[Loaded], example: Example, got: Outcome, wanted: Outcome, size: int
) -> Loaded:
    first, remaining = loaded, iter(others)
    while True:
        reason = example.difference(loaded, got, wanted)
        if not reason:
            loaded.variant.speedup = speedup = example.speedup(loaded, got, wanted)
            reason = "" if speedup >= _FAST_ENOUGH else f"the kernel has {speedup:.2f} times NumPy's speed"
        _record(loaded, size, reason)
        is_final = not reason or (loaded.variant.speedup is not None and wanted.seconds < _TINY_S)
        if is_final or (following := next(remaining, None)) is None:
            return first if reason else loaded
        try:
            loaded, got = following, example.with_kernel(following)
        except KernelFailed:
            return first
        _choose_threads(loaded, example, got.seconds)


def _choose_threads(loaded: Loaded, example: Example, seconds: float) -> None:
    """What waking a thread costs differs widely between machines, and what it gains between loops."""
    if seconds >= _SHORT_S or not loaded.variant.has_threads:
        return
    best = dict.fromkeys(THREAD_THRESHOLDS, math.inf)
    with suppress(KernelFailed):
        for work in THREAD_THRESHOLDS * 2:
            loaded.use_threads_from(work)
            waking = _WAKING_S * (example.is_part and work < max(THREAD_THRESHOLDS))
            best[work] = min(best[work], *(example.with_kernel(loaded).seconds + waking for _ in range(2)))
    loaded.use_threads_from(next(work for work in best if best[work] <= 1.15 * min(best.values())))


def _record(loaded: Loaded, size: int, reason: str = "") -> None:
    loaded.variant.reason, loaded.variant.limit = reason, GROWTH * max(size, _LEAST_SIZE)


def _passes_when_smaller(loaded: Loaded, example: Example, seconds: float) -> bool:
    """If Python would take long. Anything but a clear pass leaves the verdict to the call itself."""
    variant = loaded.variant
    excess = seconds * _SLOWDOWN[variant.has_loops] / _PATIENCE_S
    if excess <= 1 or not example.is_repeatable:
        return False
    small = shrunk(example, max(excess, 4) ** 0.5)
    if loaded.launch(small.function, small.args, small.kwargs, MATCH) is MISS:
        return False
    with suppress(Exception, TooLong):
        small.look(loaded)
        with at_most(10 * _PATIENCE_S) if variant.has_while else nullcontext():
            wanted = small.in_python()
        got = small.with_kernel(loaded)
        variant.speedup = small.speedup(loaded, got, wanted)
        return variant.speedup > 2 and not small.difference(loaded, got, wanted)
    return False
