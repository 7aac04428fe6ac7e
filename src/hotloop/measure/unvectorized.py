"""A second build of a reference, without the optimisation that GCC is known to get wrong."""

import hashlib
import re
from dataclasses import replace

from hotloop.codegen.gcc_workarounds import KEEP_BRANCHES
from hotloop.measure.source import Source

_BRANCH = re.compile(r"\bif \((?!__result\b|__err\b)")


def cautious(source: Source) -> Source | None:
    """The same code with its branches left as branches, or None if that changes nothing."""
    if KEEP_BRANCHES in source.body or not _BRANCH.search(source.body):
        return None
    key = hashlib.sha256(f"{source.key} cautious".encode()).hexdigest()[:24]
    return replace(source, key=key, body=KEEP_BRANCHES + source.body, shareable=False)
