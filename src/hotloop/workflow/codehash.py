"""Snakemake does not see imported code, so each rule takes a hash of the code it uses as a param."""

import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


@cache
def code_hash(*parts: str) -> str:
    """`parts` are subpackages such as `tree`, or modules such as `workflow/kernels.py`."""
    digest = hashlib.sha256()
    for part in sorted(parts):
        root = _PACKAGE / part
        files = [file for file in root.rglob("[!.]*") if file.suffix and "__pycache__" not in file.parts]
        for file in sorted(files) if root.is_dir() else [root]:
            digest.update(file.relative_to(_PACKAGE).as_posix().encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()[:16]
