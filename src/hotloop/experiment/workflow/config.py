"""Checks a workflow config against its schema and fills in the defaults."""

import contextlib
import copy
import difflib
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match

from hotloop.experiment.workflow.configfile import locate
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text
from hotloop.support.formats import Format

FORMAT = Format("a config", "Correct it.")
_REFERENCE = "config/README.md describes every key."

Config = dict[str, Any]


def complete(config: Mapping[str, Any], schema_file: Path, origin: str, files: Sequence[Path] = ()) -> Config:
    """A copy of `config` with a value for every key. It was read from `files`, of which the last counts."""
    if type(version := config.get("version", 1)) is int and version > 0:  # The schema explains any other.
        config = FORMAT.upgrade(config, version, origin)
    schema = yaml.safe_load(read_text(schema_file))
    config = _typed(config, schema)
    if fault := best_match(Draft202012Validator(schema).iter_errors(config)):
        keys, value = list(fault.absolute_path), fault.instance
        if fault.validator == "additionalProperties":
            keys, value = [*keys, _unknown_key(fault)], fault.instance[_unknown_key(fault)]
        raise HotloopError(f"{locate(files, keys, value) or origin}: {_explain(fault)}")
    result = _with_defaults(config, schema, origin)
    if result["model"]["validation_share"] + result["model"]["test_share"] >= 1:
        raise HotloopError(
            f"{origin}: model.validation_share and test_share leave nothing to train on. Lower one."
        )
    if result["measure"]["min_repeats"] > result["measure"]["max_repeats"]:
        raise HotloopError(f"{origin}: measure.min_repeats is above measure.max_repeats. Change one.")
    return result


def _typed(value: Any, schema: Mapping[str, Any] | bool) -> Any:
    """Numbers arrive as text from `--config 'tune={budget: 60}'`, and from YAML when written as `1e-3`."""
    if isinstance(schema, bool):
        return value
    if isinstance(value, Mapping):
        known, others = schema.get("properties", {}), schema.get("additionalProperties", False)
        return {key: _typed(part, known.get(key, others)) for key, part in value.items()}
    if isinstance(value, list):
        return [_typed(item, schema.get("items", False)) for item in value]
    is_flag = "boolean" in schema["type"] and str(value).lower() in ("true", "false")
    if isinstance(value, str) and ("string" not in schema["type"] or value == "null" or is_flag):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value.lower())
    return value


def _unknown_key(fault: Any) -> Any:
    return next(key for key in fault.instance if key not in fault.schema["properties"])


def _explain(fault: ValidationError) -> str:
    place = fault.json_path.removeprefix("$").removeprefix(".")
    schema: Any = fault.schema
    if fault.validator == "additionalProperties":
        known = list(schema["properties"])
        key = str(_unknown_key(fault))[:60]
        close = difflib.get_close_matches(key, known, n=1)
        remedy = f"Did you mean `{close[0]}`?" if close else f"The keys there are: {', '.join(known)}."
        return f"unknown key `{f'{place}.' if place else ''}{key}`. {remedy} {_REFERENCE}"
    return f"{place}: {fault.message[-200:]}. {schema.get('description', '')} {_REFERENCE}".replace("  ", " ")


def _with_defaults(value: Any, schema: Mapping[str, Any], origin: str) -> Any:
    if "properties" in schema:
        return {
            key: _with_defaults(value.get(key, part.get("default", {})), part, origin)
            for key, part in schema["properties"].items()
        }
    if isinstance(value, list):
        return [_with_defaults(item, schema["items"], origin) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise HotloopError(f"{origin}: {value} is no limit or amount. Give a finite number.")
    if isinstance(value, float) and "integer" in schema["type"]:
        return int(value)  # JSON Schema takes 2.0 for an integer.
    return dict(value) if isinstance(value, Mapping) else copy.copy(value)
