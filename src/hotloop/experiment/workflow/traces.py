"""The runs of the trace lane that a config asks for."""

from dataclasses import dataclass
from pathlib import Path

from hotloop.bench.networks.load import check_name, file_of, label_of
from hotloop.experiment.workflow.config import Config
from hotloop.support.errors import HotloopError
from hotloop.trace.convert.recordings import json_files
from hotloop.trace.simulate.astra import find_program


@dataclass(frozen=True)
class Traces:
    models: dict[str, str]
    files: dict[str, list[str]]
    """By the run's name: a model's file if it has one, or the recorded traces."""


def plan_traces(settings: Config, origin: str) -> Traces:
    plan = Traces({}, {})

    def enter(name: str, files: list[Path | None]) -> None:
        if name in plan.files:
            raise HotloopError(f"{origin}: two runs under `trace` would be called `{name}`. Rename one.")
        plan.files[name] = [str(file) for file in files if file]

    for model in settings["models"]:
        check_name(model)
        enter(name := label_of(model), [file_of(model)])
        plan.models[name] = model
    for entry in settings["folders"]:
        if not (folder := Path(entry["path"]).expanduser()).is_dir():
            raise HotloopError(f"{folder}: no such folder. Correct trace.folders in {origin}.")
        enter(entry["name"], [*json_files(folder)])
    if settings["astra_sim"]:
        find_program(settings["astra_sim"])
    return plan
