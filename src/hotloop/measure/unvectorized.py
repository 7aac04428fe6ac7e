"""A second build of a reference, without the optimisation that GCC is known to get wrong."""

import re

from hotloop.measure.source import SCALAR_BUILD, Source, with_flags

_BRANCH = re.compile(r"\bif \((?!__result\b|__err\b)")


def unvectorized(source: Source) -> Source | None:
    """None for code without a branch, since the fault lies in turning branches into masks."""
    if source.c or SCALAR_BUILD in source.flags or not _BRANCH.search(source.body):
        return None
    return with_flags(source, SCALAR_BUILD)
