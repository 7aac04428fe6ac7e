"""Numbers that the program read from a tensor and then wrote into a `record_function` label."""

import re
from bisect import bisect_left
from collections.abc import Iterable

from hotloop.trace.et.graph import STEP

_NUMBER = re.compile(r"\d+(?:\.(\d+))?(?:e([-+]\d{1,2}))?")
_FEWEST_DIGITS = 3
"""A shorter number is as likely to be that of a layer."""
_PRECISION = 1e-5
"""The host trace has six digits of a float."""


def masked(names: Iterable[str], read: Iterable[float]) -> dict[str, str]:
    """The labels that change, with `#` for each such number, rounded or not."""
    values = sorted({abs(each) for each in read})

    def mask(found: re.Match[str]) -> str:
        if not _FEWEST_DIGITS <= sum(map(str.isdigit, found[0])) < 100:
            return found[0]
        number: float = int(found[0]) if found[0].isdigit() else float(found[0])
        margin = 0.5 * 10 ** (int(found[2] or 0) - len(found[1])) + _PRECISION * number if found[1] else 0
        index = bisect_left(values, number - margin)
        return "#" if index < len(values) and values[index] <= number + margin else found[0]

    labels = (name for name in set(names) if not name.startswith((STEP, "## process_group:")))
    return {name: new for name in labels if values and (new := _NUMBER.sub(mask, name)) != name}
