"""The comparisons of the compile lane that a config asks for."""

from dataclasses import dataclass
from pathlib import Path

from hotloop.bench.models import Model, distinct
from hotloop.bench.row import find_backend
from hotloop.experiment.workflow.config import Config
from hotloop.support.errors import HotloopError


@dataclass(frozen=True)
class Benches:
    models: dict[str, Model]
    """By label."""
    threads: list[int]
    spec: Path | None


def plan_benches(settings: Config, threads: int, origin: str) -> Benches:
    try:
        for backend in settings["backends"]:
            find_backend(backend)
    except HotloopError as error:
        raise HotloopError(f"{origin}: bench.backends: {error}") from None
    spec = Path(settings["tuning_spec"]).expanduser() if settings["tuning_spec"] else None
    if spec and not spec.is_file():
        raise HotloopError(f"{spec}: no such file. Correct bench.tuning_spec in {origin}.")
    models = {model.label: model for model in distinct(settings["models"])}
    return Benches(models, settings["threads"] or [threads], spec)
