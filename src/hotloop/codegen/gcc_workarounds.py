"""A second build of a program, without the optimisation that GCC is known to get wrong."""

import hashlib
import re
from dataclasses import replace

from hotloop.measure.source import Source

# g++ 12.2 and 13.4 can compute wrong values when they vectorise a branch inside a short loop.
PRAGMA = '#pragma GCC optimize("no-tree-loop-if-convert")\n'
REMEDY = "Add -fno-tree-loop-if-convert to DaCe's compiler.cpu.args, or name another compiler in CXX."
_BRANCH = re.compile(r"\bif \((?!__result\b|__err\b)")


def cautious(source: Source) -> Source | None:
    """The same code with its branches left as branches, or None if it has none."""
    if not _BRANCH.search(source.body):
        return None
    key = hashlib.sha256(f"{source.key} cautious".encode()).hexdigest()[:24]
    return replace(source, key=key, body=PRAGMA + source.body, shareable=False)
