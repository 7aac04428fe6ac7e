"""What a config asks for: which kernels, and which programs in which shards."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import TypeVar

from hotloop.bench.models import Model, distinct
from hotloop.bench.networks.load import check_name
from hotloop.dataset.merge import stored_programs
from hotloop.dataset.origin import inputs_beside
from hotloop.dataset.sample import find_programs
from hotloop.experiment.peers import require_peer
from hotloop.experiment.workflow.bench import Benches, plan_benches
from hotloop.experiment.workflow.config import Config
from hotloop.experiment.workflow.generation import fit_generator, generator_text
from hotloop.experiment.workflow.home import stored_file
from hotloop.experiment.workflow.kernels import Kernel
from hotloop.experiment.workflow.models import plan_variants, search_files
from hotloop.experiment.workflow.traces import Traces, plan_traces
from hotloop.measure.machine import available_cpus
from hotloop.programs.functions import function_files
from hotloop.programs.npbench import read_benchmarks
from hotloop.programs.suite import open_suite
from hotloop.support.errors import HotloopError
from hotloop.support.progress import warn

T = TypeVar("T")
GENERATED, STORED, KERNELS = "generated", "stored", "kernels"
_KERNELS_PER_SHARD = 4
_SEEDS_PER_RUN = 10**9
_BUNDLED = {
    "name": "bundled", "path": None, "preset": "S", "every": 1, "exclude": [], "profile": True, "tune": True,
    "kernels": ["column_moments", "ema_filter", "layer_norm", "wave_2d"],
}  # fmt: skip


@dataclass(frozen=True)
class FolderShard:
    files: list[str]
    symbols: dict[str, int]

    @property
    def inputs(self) -> list[str]:
        return [str(inputs) for file in self.files if (inputs := inputs_beside(Path(file)))]


@dataclass(frozen=True)
class Plan:
    threads: int
    profiled: list[Kernel]
    tuned: dict[tuple[str, str], Kernel]
    """By suite and name."""
    generated: dict[str, list[int]]
    """The seeds of each shard's programs."""
    folders: dict[str, FolderShard]
    fewer_threads: dict[str, int]
    """The shards that are not measured with `threads`."""
    profile: str | None
    """A stored workload profile to fit the generator to."""
    stored: dict[str, list[str]]
    """The ids of the programs that each shard takes from a stored dataset."""
    judged: dict[str, list[Kernel]]
    """Shards of kernels, whose schedules judge the model and are no part of the dataset."""
    traces: Traces
    bench: Benches
    accelerated: dict[str, Model]
    """By label."""
    functions: dict[tuple[str, str], Path]
    """The files of the plain suites, by suite and name."""
    variants: dict[str, Config]
    """The settings of each model to train, by name."""
    searches: list[str]
    """The files of earlier searches that the models learn from."""

    @property
    def shards(self) -> list[str]:
        return [*self.generated, *self.folders, *self.stored]


def make_plan(config: Config, origin: str, cpus: int | None = None) -> Plan:
    """Raises HotloopError for whatever would stop the run later and can be known now.

    `cpus` stands for `threads: null`, in place of this process's.
    """
    _check_names("suites", [suite["name"] for suite in config["suites"]], origin)
    _check_names(
        "dataset.folders",
        [GENERATED, STORED, KERNELS, *(item["name"] for item in config["dataset"]["folders"])],
        origin,
    )
    plain = [suite for suite in config["suites"] if suite["path"] and function_files(_folder(suite["path"]))]
    # The other stages need kernels in DaCe, and take the bundled ones if the config names none.
    others = [suite for suite in config["suites"] if suite not in plain]
    others = others or [_BUNDLED]
    suites = [(suite, _select(suite, origin)) for suite in others]
    threads, generated = config["threads"] or cpus or available_cpus(), _generated_shards(config)
    tuned = {(each.suite, each.name): each for suite, kernels in suites if suite["tune"] for each in kernels}
    judged = list(tuned.values()) if config["dataset"]["kernel_schedules"] else []
    stored = stored_programs(stored_file(config["dataset"]["stored"])) if config["dataset"]["stored"] else []
    for peer in config["compare"]["peers"]:
        require_peer(peer)
    plan = Plan(
        threads,
        [kernel for suite, kernels in suites if suite["profile"] for kernel in kernels],
        tuned,
        generated,
        _folder_shards(config, origin),
        _fewer_threads(list(generated), threads, config["dataset"]["fewer_threads_share"]),
        _stored_profile(config["generator"]["profile"]),
        _sharded(STORED, stored, config["dataset"]["shard_size"]),
        _sharded(KERNELS, judged, _KERNELS_PER_SHARD),
        plan_traces(config["trace"], origin),
        plan_benches(config["bench"], threads, origin),
        _accelerated(config["accelerate"]["models"]),
        {
            (suite["name"], file.stem): file
            for suite in plain
            if suite["tune"]
            for file in _files(suite, origin)
        },
        plan_variants(config["model"], origin),
        search_files(config["dataset"]["searches"], origin),
    )
    for key, chosen in (("profile", plan.profiled), ("tune", plan.tuned)):
        if not chosen:
            raise HotloopError(f"{origin}: every suite has `{key}: false`. Set it to true for one.")
    if not plan.shards:
        raise HotloopError(
            f"{origin}: the dataset is empty. Raise generator.programs or add dataset.folders."
        )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        generator_text("", config["generator"]["file"], config["generator"]["settings"], origin)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        warn(message)
    return plan


def _accelerated(names: list[str]) -> dict[str, Model]:
    for name in names:
        check_name(name)
    return {model.label: model for model in distinct(names)}


def _check_names(key: str, names: list[str], origin: str) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise HotloopError(f"{origin}: the name `{twice[0]}` in {key} is already taken. Choose another.")


def _folder(path: str) -> Path:
    return Path(path).expanduser().resolve()


def _files(entry: Config, origin: str) -> list[Path]:
    files = function_files(folder := _folder(entry["path"]))
    if unknown := [name for name in (*(entry["kernels"] or ()), *entry["exclude"]) if name not in files]:
        raise HotloopError(f"{folder}: no function `{unknown[0]}`. Choose from: {', '.join(files)}.")
    names = [
        name for name in (entry["kernels"] or list(files))[:: entry["every"]] if name not in entry["exclude"]
    ]
    if not names:
        raise HotloopError(f"{origin}: suite `{entry['name']}` selects no function. Shorten its `exclude`.")
    return [files[name] for name in names]


def _select(entry: Config, origin: str) -> list[Kernel]:
    folder = _folder(entry["path"]) if entry["path"] else None
    suite, preset = open_suite(folder), entry["preset"]
    for name in [*(entry["kernels"] or ()), *entry["exclude"]]:
        suite.presets(name)  # Names the kernels that there are, if this is none of them.
    names = [
        name for name in (entry["kernels"] or suite.names)[:: entry["every"]] if name not in entry["exclude"]
    ]
    if not names:
        raise HotloopError(f"{origin}: suite `{entry['name']}` selects no kernel. Shorten its `exclude`.")
    if lacking := [name for name in names if preset not in suite.presets(name)]:
        raise HotloopError(
            f"{origin}: `{lacking[0]}` of suite `{entry['name']}` has no preset `{preset}`. "
            f"Choose from: {', '.join(suite.presets(lacking[0]))}."
        )
    if folder is None:
        return [Kernel(entry["name"], name, preset) for name in names]
    benchmarks = read_benchmarks(folder)

    def files(name: str) -> tuple[str, ...]:
        paths = benchmarks[name].path, *map(benchmarks[name].file, ("", "_dace", "_numpy"))
        return tuple(str(path) for path in paths if path.is_file())

    return [Kernel(entry["name"], name, preset, str(folder), files(name)) for name in names]


def _generated_shards(config: Config) -> dict[str, list[int]]:
    """More programs leave the full shards as they were."""
    first = config["seed"] * _SEEDS_PER_RUN + config["generator"]["first"]
    seeds = range(first, first + config["generator"]["programs"])
    return _sharded(GENERATED, seeds, config["dataset"]["shard_size"])


def _sharded(name: str, items: Sequence[T], size: int) -> dict[str, list[T]]:
    return {f"{name}-{n // size:04}": list(items[n : n + size]) for n in range(0, len(items), size)}


def _fewer_threads(shards: list[str], threads: int, share: float) -> dict[str, int]:
    """An evenly spread share of the shards takes the powers of two below `threads` in turn."""
    chosen = [shard for n, shard in enumerate(shards) if int((n + 1) * share) > int(n * share)]
    return dict(zip(chosen, cycle(2**n for n in range((threads - 1).bit_length())), strict=False))


def _stored_profile(path: str | None) -> str | None:
    if path is None:
        return None
    fit_generator(file := Path(path).expanduser())
    return str(file)


def _folder_shards(config: Config, origin: str) -> dict[str, FolderShard]:
    suites = [_folder(suite["path"]) for suite in config["suites"] if suite["path"]]
    size, shards = config["dataset"]["shard_size"], {}
    for entry in config["dataset"]["folders"]:
        files = find_programs(_folder(entry["path"]))
        if inside := [file for file in files for suite in suites if file.resolve().is_relative_to(suite)]:
            raise HotloopError(
                f"{origin}: {inside[0]} is part of a suite, and evaluation kernels must not train the model. "
                "Keep dataset.folders and the suites apart."
            )
        for name, own in _sharded(entry["name"], list(map(str, files)), size).items():
            shards[name] = FolderShard(own, entry["symbols"])
    return shards
