"""What the model knows of the machine on which a program runs."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

Ranges = dict[str, list[int]]
"""The least and the greatest value of each field of `Hardware`."""


@dataclass(frozen=True)
class Hardware:
    threads: int
    l1_bytes: int = 32 * 2**10
    l2_bytes: int = 512 * 2**10
    l3_bytes: int = 32 * 2**20

    @classmethod
    def of(cls, machine: Mapping[str, Any]) -> Self:
        """From the columns that describe a machine. A cache of unknown size gets a typical one."""
        return cls(**{name: int(machine[name]) for name in cls.__dataclass_fields__ if machine[name]})

    def outside(self, ranges: Ranges) -> list[str]:
        """In words, each way in which it differs from all that a model was trained on."""
        return [
            f"{_text(name, value)} (trained on {_span(name, ranges[name])})"
            for name, value in asdict(self).items()
            if name in ranges and not ranges[name][0] <= value <= ranges[name][1]
        ]


def ranges_of(machines: Iterable[Hardware], earlier: Ranges) -> Ranges:
    seen = {name: list(ends) for name, ends in earlier.items()}
    for machine in machines:
        for name, value in asdict(machine).items():
            seen.setdefault(name, []).append(value)
    return {name: [min(values), max(values)] for name, values in seen.items()}


def _amount(name: str, value: int) -> str:
    if name == "threads":
        return str(value)
    return f"{value / 2**20:g} MiB" if value >= 2**20 else f"{value / 2**10:g} KiB"


def _span(name: str, ends: list[int]) -> str:
    return " to ".join(dict.fromkeys(_amount(name, end) for end in ends))


def _text(name: str, value: int) -> str:
    return f"{_amount(name, value)} {name if name == 'threads' else f'of {name[:2].upper()} cache'}"
