"""A table's values as short texts."""

from collections.abc import Mapping
from typing import Any

from hotloop.trace.analyse.views import printable


def figure(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, str):
        return printable(value if len(value) <= 60 else f"{value[:57]}...")
    return f"{value:,.0f}" if abs(value) >= 100 or abs(value - round(value)) < 1e-6 else f"{value:.3g}"


def heading(column: str) -> str:
    return column.replace("gflop_s", "GFLOP/s").replace("gb_s", "GB/s").replace("_", " ")


def cell(row: Mapping[str, Any], column: str) -> str:
    is_counted = column.endswith(("bytes", "flops")) and row.get("of") in (None, "operator", "transfer")
    return "unknown" if row[column] is None and is_counted else figure(row[column])
