"""Finds the line at fault in a config file. Snakemake's own complaint names neither file nor line."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text

MAX_CONFIG_BYTES = 2**20
_EXAMPLE = "`hotloop init DIR` writes an example."
_QUOTED_OR_COMMENT = re.compile(r"""(?<!\w)("[^"]*"|'[^']*')|(^|(?<=\s))#.*""")
_ODD = "[\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
# YAML takes these spaces for letters, which is what they are only in the middle of a name.
_ODD_SPACE = re.compile(rf"(?<![\w.)]){_ODD}|{_ODD}(?![\w(])")


def check_syntax(path: Path) -> None:
    text = read_text(path, MAX_CONFIG_BYTES)
    with path.open("rb") as file:
        if file.read(2) in (b"\xff\xfe", b"\xfe\xff", b"\x1f\x8b"):
            raise HotloopError(f"{path}: Snakemake reads only plain UTF-8. Save the file as that.")
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(json.loads(text), dict):  # Snakemake tries JSON first, which allows tabs.
            return
    lines = text.split("\n")
    for number, line in enumerate(lines, start=1):
        if odd := _ODD_SPACE.search(_QUOTED_OR_COMMENT.sub("", line)):
            name = unicodedata.name(odd[0]).lower()
            raise HotloopError(f"{path}:{number}: not valid YAML (the {name} in it). Use plain spaces.")
    try:
        document = yaml.safe_load(text)
        _refuse_repeats(path, yaml.compose(text, yaml.SafeLoader), set())
    except yaml.MarkedYAMLError as error:
        raise HotloopError(f"{path}:{_explain(error)}") from None
    except yaml.reader.ReaderError as error:
        number = text.count("\n", 0, error.position) + 1
        raise HotloopError(f"{path}:{number}: not valid YAML ({error.reason}). Retype the line.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise HotloopError(f"{path}: not valid YAML ({error}). {_EXAMPLE}") from None
    if not isinstance(document, dict):
        raise HotloopError(f"{path}: it holds no `key: value` lines. {_EXAMPLE}")


def _explain(error: yaml.MarkedYAMLError) -> str:
    number = error.problem_mark.line + 1 if error.problem_mark else 1
    if "'\\t'" in str(error.problem):
        return f"{number}: not valid YAML (it has a tab). Use spaces."
    # An open bracket or quote shows only on a later line.
    begun = (
        error.context_mark.line + 1 if error.context_mark and "block" not in str(error.context) else number
    )
    if begun < number:
        return (
            f"{begun}: not valid YAML ({error.context}, {error.problem} in line {number}). Correct the line."
        )
    return f"{number}: not valid YAML ({error.problem}). Correct the line."


def _refuse_repeats(path: Path, node: yaml.Node | None, visited: set[int]) -> None:
    """PyYAML would keep only the last of two equal keys."""
    if not isinstance(node, yaml.CollectionNode) or id(node) in visited:
        return
    visited.add(id(node))
    keys = set()
    for item in node.value:
        if isinstance(node, yaml.MappingNode):
            key, item = item
            if str(key.value) in keys:
                number = key.start_mark.line + 1
                raise HotloopError(f"{path}:{number}: `{key.value}` is set twice. Keep or merge into one.")
            keys.add(str(key.value))
        _refuse_repeats(path, item, visited)


def locate(files: Sequence[Path], keys: Sequence[object], value: object) -> str | None:
    """`FILE:LINE` in the last of the files that sets the nested `keys`, if it sets them to `value`."""
    for path in reversed(files):
        with contextlib.suppress(HotloopError, yaml.YAMLError, LookupError, TypeError):
            text = read_text(path, MAX_CONFIG_BYTES)
            node: Any = yaml.compose(text, yaml.SafeLoader)
            found, line = yaml.safe_load(text), 0
            for key in keys:
                found = found[key]
                if isinstance(node, yaml.MappingNode):
                    start, node = {pair[0].value: pair for pair in node.value}[str(key)]
                else:
                    start = node = node.value[key]
                line = start.start_mark.line
            return f"{path}:{line + 1}" if str(found) == str(value) else None
    return None
