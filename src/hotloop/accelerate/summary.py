"""What became of a part, as a row and in words."""

from typing import Any

from hotloop.accelerate.part import Part
from hotloop.accelerate.store import Record
from hotloop.search.budget import duration


def row(part: Part, record: Record) -> dict[str, Any]:
    eager, kernel, (ratio, low, high) = record.eager_s, record.kernel_s, record.speedup or (None,) * 3
    return {
        "operators": part.name,
        "shape": part.shape,
        "status": record.status,
        "reason": record.reason,
        "busy": record.busy,
        "eager_ms": eager and eager * 1000,
        "kernel_ms": kernel and kernel * 1000,
        "speedup": ratio,
        "speedup_low": low,
        "speedup_high": high,
    }


def describe(part: Part, record: Record) -> str:
    detail = record.reason
    if record.eager_s and record.kernel_s:
        detail = f"{duration(record.kernel_s)} against {duration(record.eager_s)}"
        detail += f" with {record.library}" * bool(record.library) + ", on a busy machine" * record.busy
    return f"{part.name} on {part.shape}: {record.status} ({detail})"
