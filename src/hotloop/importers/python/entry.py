"""The Python that runs before a kernel: it fetches values, works out scalars and checks assumptions.

Each line also runs at once on the example call, whose values then guide the import.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop.runtime.launch import NAMESPACE, fingerprint


class Entry:
    def __init__(self, function: Callable, args: tuple, kwargs: dict[str, Any]) -> None:
        self._values = {**NAMESPACE, "f": function, "args": args, "kwargs": kwargs}
        self._names: dict[str, str] = {}
        self._lines: dict[str, None] = {}
        self.pins: list[str] = []
        """The fingerprints of the functions, classes and modules that have to stay the same."""
        self._pinned: set[str] = set()

    @property
    def lines(self) -> list[str]:
        return list(self._lines)

    def value(self, text: str) -> Any:
        with np.errstate(all="ignore"):
            return eval(text, self._values)

    def define(self, text: str) -> str:
        """A variable that holds the value of `text`."""
        if text not in self._names:
            self._values[name := f"v{len(self._names)}"] = self.value(text)
            self._names[text] = name
            self._lines[f"{name} = {text}"] = None
        return self._names[text]

    def unpack(self, text: str) -> list[str]:
        """Variables for the items of a tuple, whose length then has to stay the same."""
        names = []
        for position, value in enumerate(self.value(text)):
            names.append(self._names.setdefault(f"{text}[{position}]", f"v{len(self._names)}"))
            self._values[names[-1]] = value
        self._lines[f"[{', '.join(names)}] = {text}"] = None
        return names

    def guard(self, text: str) -> None:
        self._lines[f"if not ({text}): return MISS"] = None

    def decide(self, text: str) -> bool:
        """The truth of `text` in the example, which every later call has to share."""
        holds = bool(self.value(text))
        self.guard(text if holds else f"not ({text})")
        return holds

    def pin(self, text: str) -> None:
        if (name := text if text.isidentifier() else self.define(text)) not in self._pinned:
            self._pinned.add(name)
            self.guard(f"{name} is pinned[{len(self.pins)}] or adopt({len(self.pins)}, {name})")
            self.pins.append(fingerprint(self._values[name]))
