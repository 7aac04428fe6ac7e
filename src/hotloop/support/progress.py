"""What a command tells its user while it runs. All of it goes to the standard error."""

import sys
import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Progress:
    """Plain lines, because an animation needs a thread that would run beside the timings."""

    shown: bool = True
    budget: float | None = None
    started: float = field(default_factory=time.monotonic, compare=False)

    def say(self, text: str) -> None:
        if self.shown:
            limit = "" if self.budget is None else f" / {self.budget:g}"
            print(f"[{time.monotonic() - self.started:5.1f}{limit} s] {text}", file=sys.stderr, flush=True)


def warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr, flush=True)
