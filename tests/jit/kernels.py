"""Calls a function's kernel directly. Through `hotloop.jit`, Python would replace a wrong one unnoticed."""

import contextlib
import dataclasses
import math
import warnings

import numpy as np

from hotloop.dispatch.building import built
from hotloop.dispatch.compiling import opened
from hotloop.dispatch.planning import first_choice
from hotloop.dispatch.variant import MATCH
from hotloop.importers.python.function import Refusal, import_call
from hotloop.runtime.launch import MISS
from hotloop.tree.verify import verify

TOLERANCE = {16: 3e-2, 32: 1e-4, 64: 1e-10}


def kernel_of(function, args, by_the_model=True):
    """The loaded kernel, or the importer's reason against one."""
    found = import_call(function, args, {})
    if isinstance(found, Refusal):
        return found.error
    verify((candidate := first_choice(found, by_the_model=by_the_model)).tree)
    (loaded := opened(built(found, candidate))).variant.limit = float("inf")
    loaded.allow(None)
    return loaded


def takes(loaded, function, args):
    return loaded.launch(function, args, {}, MATCH) is not MISS


def outcome(call):
    try:
        with np.errstate(all="ignore"):
            return call()
    except Exception as error:
        return error


def _casts_out_of_range(function, args):
    """NumPy's own result then depends on the processor."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore", invalid="warn"):
        warnings.simplefilter("always")
        with contextlib.suppress(Exception):
            function(*args)
    return any("in cast" in str(each.message) for each in caught)


def assert_like_python(loaded, function, make):
    """`make` gives fresh arguments."""
    if _casts_out_of_range(function, make()):
        return
    mine, theirs = make(), make()
    got, wanted = outcome(lambda: loaded.launch(function, mine, {})), outcome(lambda: function(*theirs))
    if isinstance(wanted, Exception) or isinstance(got, Exception):
        assert isinstance(wanted, type(got)), (got, wanted)
        return
    tolerance = TOLERANCE[loaded.variant.precision]
    # Where huge integers become floats, what is left of a sum depends on its order.
    integers = [each for each in make() if isinstance(each, np.ndarray) and each.dtype.kind in "iu"]
    largest = math.prod(float(np.abs(each.astype(float)).max(initial=1)) for each in integers)
    assert_same((got, mine), (wanted, theirs), tolerance, 1e-13 * largest * (largest > 2**53))
    assert _sharing(got, mine) == _sharing(wanted, theirs)


def _sharing(value, args):
    results, given = (
        [each for each in values if isinstance(each, np.ndarray)]
        for values in (value if isinstance(value, tuple) else [value], args)
    )
    return [np.shares_memory(one, other) for one in results for other in (*given, *results)]


def assert_same(got, wanted, tolerance=1e-10, slack=0.0):
    if isinstance(wanted, tuple | list):
        assert type(got) is type(wanted) and len(got) == len(wanted)
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, tolerance, slack)
        return
    if dataclasses.is_dataclass(wanted):
        assert_same(dataclasses.astuple(got), dataclasses.astuple(wanted), tolerance)
        return
    if isinstance(wanted, dict):
        assert repr(got) == repr(wanted)
        return
    if not isinstance(wanted, np.ndarray | np.generic | float | complex):
        assert type(got) is type(wanted) and got == wanted
        return
    assert type(got) is type(wanted)
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, wanted)
        return
    if wanted.dtype.kind == "c":
        got, wanted = (np.where(np.isfinite(each), each, np.nan) for each in (got, wanted))
    scale = np.max(np.abs(wanted.astype(complex)), where=np.isfinite(wanted), initial=1)
    if scale > 1e100:  # After an overflow, rounding decides between NaN and infinity.
        got, wanted = (np.where(np.isfinite(each), each, np.nan) for each in (got, wanted))
    np.testing.assert_allclose(
        got.astype(np.result_type(got, float)), wanted, tolerance, tolerance * scale + slack
    )
