"""The C++ at the top of every SDFG that hotloop makes: exact arithmetic, and scratch memory for each call."""

from functools import cache
from importlib.resources import files
from typing import Any


@cache
def prelude() -> str:
    return files(__package__).joinpath("prelude.h").read_text(encoding="utf-8")


def add_prelude(sdfg: Any) -> None:
    """Before the SDFG's own global code, and only once."""
    from dace import Language
    from dace.properties import CodeBlock

    own = sdfg.global_code["frame"].as_string if "frame" in sdfg.global_code else ""
    if prelude() not in own:
        sdfg.global_code["frame"] = CodeBlock(prelude() + own, Language.CPP)
