"""The stages from a generator config to a shard of MLIR files."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from hotloop.forge.config import MAX_CONFIG_BYTES, parse_config, read_config
from hotloop.support.files import read_text, write_text


def fit_generator(profile: Path) -> str:
    """The generator config that follows from a file with a workload profile."""
    from hotloop.programs.profile import FORMAT, generator_config

    document = FORMAT.current(FORMAT.parse(read_text(profile, MAX_CONFIG_BYTES), profile), profile)
    try:
        fitted = generator_config(document)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise FORMAT.damaged(profile, repr(error)) from None
    parse_config(fitted, f"{profile}: the config that follows from it")
    return fitted


def generator_text(fitted: str, file: str | Path | None, settings: Mapping[str, float], origin: str) -> str:
    """The fitted config, overridden key by key by the user's file and then by `generator.settings`."""
    layers = [
        ("the workload profile", fitted),
        (str(file), read_text(Path(file).expanduser(), MAX_CONFIG_BYTES) if file else ""),
        (f"{origin}: generator.settings", "".join(f"{key} = {value}\n" for key, value in settings.items())),
    ]
    lines: dict[str, str] = {}
    for name, text in layers:
        parse_config(text, name)
        lines |= _assignments(text)
    return str(parse_config("\n".join(map("=".join, lines.items())), f"{origin}: generator"))


def file_settings(file: str | None) -> dict[str, str]:
    """What the user's generator config says, whatever its comments and layout."""
    text = read_text(Path(file).expanduser(), MAX_CONFIG_BYTES) if file else ""
    return dict(sorted(_assignments(text).items()))


def _assignments(text: str) -> dict[str, str]:
    lines = (re.split("#|//", line)[0].partition("=") for line in text.splitlines())
    return {key.strip(): value.strip() for key, equals, value in lines if equals}


def generate_shard(config: Path, seeds: Iterable[int], folder: Path) -> None:
    from hotloop.forge.generate import generate

    settings = read_config(config)
    for seed in seeds:
        write_text(folder / f"program_{seed:06}.mlir", generate(settings, seed))
