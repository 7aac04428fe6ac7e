"""The generator's settings, read from MLIR-Forge's `key = value` format."""

import difflib
import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hotloop.programs.traits import GROUPS
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text

MAX_CONFIG_BYTES = 2**20


_SWITCHES: dict[str, float] = {"scf.reduce": 12, "scf.if": 6}
"""Weights against 100 for doing without the op."""

_SETTINGS: dict[str, tuple[float, float, float]] = {
    # key: (default, lowest, highest)
    "_gen.seed": (0, 0, 2**64),
    "_gen.regionDepthLimit": (6, 1, 10**6),
    "_gen.blockLengthLimit": (8, 1, 10**6),
    "_gen.defaultProb": (1, 0, 10**6),
    "_gen.geometricProb": (0.3, 0.01, 1),
    "_gen.normalMean": (0.5, -(10**6), 10**6),
    "_gen.normalStddev": (0.6, 0, 10**6),
    "expression.operators": (2, 0, 32),
    "chance.triangular": (0.2, 0, 1),
    "chance.permuted": (0.25, 0, 1),
    "chance.timeLoop": (0.2, 0, 1),
    "chance.sweeps": (0.06, 0, 1),
    "chance.product": (0.1, 0, 1),
    "chance.semiring": (0.25, 0, 1),
    "chance.window": (0.2, 0, 1),
    "chance.gather": (0.05, 0, 1),
    "chance.numpy": (0.25, 0, 1),
    "chance.longExpressions": (0.08, 0, 1),
    "chance.temporary": (0.8, 0, 1),
    "chance.inPlace": (0.2, 0, 1),
    "limit.minBytes": (2**13, 1, 2**36),
    "limit.maxBytes": (2**26, 2**12, 2**36),
    "limit.work": (40_000_000, 10**5, 10**13),
    "limit.stretch": (1, 1, 1000),
}

_WEIGHTS = {key: weight for group in (*GROUPS.values(), _SWITCHES) for key, weight in group.items()}
DEFAULTS: Mapping[str, float] = {key: limits[0] for key, limits in _SETTINGS.items()} | _WEIGHTS
_BY_LOWER_CASE = {key.lower(): key for key in DEFAULTS}

_OP_DIALECTS = ("arith.", "math.", "scf.", "affine.")
_FORGE_DIALECTS = (*_OP_DIALECTS, "func.", "memref.", "builtin.", "sdfg.")


@dataclass(frozen=True)
class ForgeConfig:
    values: Mapping[str, float] = field(default_factory=lambda: dict(DEFAULTS))
    """A value for every key of DEFAULTS."""

    def __getitem__(self, key: str) -> float:
        return self.values[key]

    def __str__(self) -> str:
        """Text that `parse_config` reads back as this config."""
        return "".join(f"{key} = {value}\n" for key, value in self.values.items())

    def weights(self, group: str) -> dict[str, float]:
        return {key: self.values[key] for key in GROUPS[group]}


def read_config(path: Path | str | None) -> ForgeConfig:
    """The config in a file; the defaults for None."""
    if path is None:
        return ForgeConfig()
    return parse_config(read_text(Path(path), MAX_CONFIG_BYTES), str(path))


def parse_config(text: str, origin: str = "generator config") -> ForgeConfig:
    given: dict[str, float] = {}
    ignored: list[str] = []
    for number, line in enumerate(text.split("\n"), start=1):
        line = re.split(r"#|//", line, maxsplit=1)[0].strip()
        if not line:
            continue
        where = f"{origin}:{number}"
        key, equals, value = (part.strip() for part in line.partition("="))
        if not (key and equals and value):
            raise HotloopError(f"{where}: cannot read {line[:60]!r}. Write one `key = value` per line.")
        if key in given:
            raise HotloopError(f"{where}: {key} is set twice. Remove one of the lines.")
        if key in DEFAULTS:
            given[key] = _number(key, value, where)
        elif key.startswith(_FORGE_DIALECTS):
            ignored.append(key)
        else:
            close = difflib.get_close_matches(key[:60].lower(), _BY_LOWER_CASE, n=1)
            remedy = (
                f"Did you mean {_BY_LOWER_CASE[close[0]]}?" if close else "docs/generator.md lists the keys."
            )
            raise HotloopError(f"{where}: unknown key {key[:60]!r}. {remedy}")
    if ignored:
        warnings.warn(f"{origin}: these keys have no meaning here: {', '.join(ignored)}", stacklevel=2)
    scale = given.get("_gen.defaultProb", 1)
    values = {
        key: value * scale if key.startswith(_OP_DIALECTS) else value for key, value in DEFAULTS.items()
    }
    config = ForgeConfig(values | {key: v for key, v in given.items() if v != -1 or key in _SETTINGS})
    _check(config, origin)
    return config


def _number(key: str, text: str, where: str) -> float:
    text = re.sub(r"""^(["'])(.*)\1$""", r"\2", text)
    try:
        value = int(text) if re.fullmatch(r"-?\d{1,20}", text) else float(text)
    except ValueError:
        value = math.nan
    _, low, high = _SETTINGS.get(key, (0, 0, 10**12))
    if not (low <= value <= high or (value == -1 and key in _WEIGHTS)):
        raise HotloopError(f"{where}: {key} is {text[:40]!r}. Give a number from {low:g} to {high:g}.")
    return value


def _check(config: ForgeConfig, origin: str) -> None:
    needed = dict.fromkeys(GROUPS, True)
    needed["float"] = config["dtype.f32"] + config["dtype.f64"] > 0
    needed["integer"] = config["dtype.i32"] + config["dtype.i64"] > 0
    for group, keys in GROUPS.items():
        if needed[group] and not any(config.weights(group).values()):
            raise HotloopError(f"{origin}: {', '.join(keys)} are all 0. Give one of them a weight above 0.")
    if config["limit.minBytes"] > config["limit.maxBytes"]:
        raise HotloopError(f"{origin}: limit.minBytes is above limit.maxBytes. Swap them or change one.")
