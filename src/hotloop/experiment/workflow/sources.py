"""Files of the user's that count by their code, so that a new comment in one reruns nothing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from hotloop.support.codehash import content_hash

Files = Callable[[Any], Sequence[str]]
_HASHED = (".py", ".json")


def undated(files: Files) -> Callable[[Any], list[Any]]:
    """The input of a rule that has `hashed(files)` among its params."""
    return lambda wildcards: [ancient(file) if file.endswith(_HASHED) else file for file in files(wildcards)]


def hashed(files: Files) -> Callable[[Any], list[str]]:
    return lambda wildcards: [content_hash(Path(file)) for file in files(wildcards) if file.endswith(_HASHED)]
