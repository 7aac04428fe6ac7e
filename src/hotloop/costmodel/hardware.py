"""What the model knows of the machine on which a program runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from hotloop.measure.calibration import Calibration

Ranges = dict[str, list[int]]
"""The least and the greatest value of each of `Hardware.traits`."""
_SIZES = ("threads", "l1_bytes", "l2_bytes", "l3_bytes")


@dataclass(frozen=True)
class Hardware:
    threads: int
    l1_bytes: int = 32 * 2**10
    l2_bytes: int = 512 * 2**10
    l3_bytes: int = 32 * 2**20
    speeds: Calibration = field(default_factory=Calibration)

    @classmethod
    def of(cls, machine: Mapping[str, Any]) -> Self:
        """From the columns that describe a machine and its calibration. What is unknown is typical."""

        def known(name: str) -> bool:
            return (machine.get(name) or 0) > 0  # Nor is NaN.

        speeds: dict[str, Any] = {
            each.name: (int if each.type is int else float)(machine[each.name])
            for each in fields(Calibration)
            if known(each.name)
        }
        return cls(
            **{name: int(machine[name]) for name in _SIZES if known(name)}, speeds=Calibration(**speeds)
        )

    @property
    def traits(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _SIZES} | {"vector_bytes": self.speeds.vector_bytes}

    def outside(self, ranges: Ranges) -> list[str]:
        """In words, each way in which it differs from all that a model was trained on."""
        return [
            f"{_text(name, value)} (trained on {_span(name, ranges[name])})"
            for name, value in self.traits.items()
            if name in ranges and not ranges[name][0] <= value <= ranges[name][1]
        ]


def ranges_of(machines: Iterable[Hardware], earlier: Ranges) -> Ranges:
    seen = {name: list(ends) for name, ends in earlier.items()}
    for machine in machines:
        for name, value in machine.traits.items():
            seen.setdefault(name, []).append(value)
    return {name: [min(values), max(values)] for name, values in seen.items()}


def _amount(name: str, value: int) -> str:
    if name in ("threads", "vector_bytes"):
        return str(value)
    return f"{value / 2**20:g} MiB" if value >= 2**20 else f"{value / 2**10:g} KiB"


def _span(name: str, ends: list[int]) -> str:
    return " to ".join(dict.fromkeys(_amount(name, end) for end in ends))


def _text(name: str, value: int) -> str:
    unit = {"threads": "threads", "vector_bytes": "bytes in a vector"}.get(
        name, f"of {name[:2].upper()} cache"
    )
    return f"{_amount(name, value)} {unit}"
