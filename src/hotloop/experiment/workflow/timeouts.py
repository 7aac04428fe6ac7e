"""A higher timeout reruns the jobs that ran into the lower one, and no others.

Snakemake reruns a job whose params change, but does not watch a param that is a function of the output.
The timeout is such a param. A job that runs into it notes it in a file, and the param that Snakemake does
watch is the highest noted timeout below the present one.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hotloop.support.files import write_text

_FOLDER = Path(".snakemake", "hotloop-timeouts")


def unwatched(value: Any) -> Callable[..., Any]:
    """A param whose change reruns nothing. `value` can be a function of the wildcards."""
    return lambda wildcards, output: value(wildcards) if callable(value) else value


def timeout_params(stage: str, timeout: float | Callable[[Any], float]) -> dict[str, Callable[..., Any]]:
    def notes(wildcards: Any) -> str:
        return str(_FOLDER.joinpath(stage, *(value for _, value in sorted(wildcards.items())), "hit"))

    def outgrown(wildcards: Any) -> float:
        present = timeout(wildcards) if callable(timeout) else timeout
        return max((noted for noted in _read(Path(notes(wildcards))) if noted < present), default=0.0)

    return {"timeout": unwatched(timeout), "timeout_notes": unwatched(notes), "outgrown_timeout": outgrown}


def note_timeout(params: Any) -> None:
    """For a job with `timeout_params`."""
    path = Path(params.timeout_notes)
    write_text(path, " ".join(map(str, sorted({*_read(path), float(params.timeout)}))))


def without_timeouts(settings: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Settings at any depth, but for their timeouts and `keys`."""
    return {
        key: without_timeouts(value) if isinstance(value, Mapping) else value
        for key, value in settings.items()
        if key not in keys and not key.endswith("timeout")
    }


def _read(path: Path) -> list[float]:
    try:
        return [float(word) for word in path.read_text().split()]
    except (OSError, ValueError):
        return []
