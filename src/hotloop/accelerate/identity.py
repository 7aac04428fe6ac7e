"""What shapes a kernel besides its part. It is found without starting a process or importing DaCe."""

import os
import platform
import shutil
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch
import yaml

from hotloop.measure.machine import cpu_name, instruction_sets
from hotloop.runtime.compiler import compiler_name
from hotloop.support.codehash import code_hash


@cache
def software_and_cpu() -> str:
    """hotloop's code holds the lowering, the schedules, the checks and its own compiler flags."""
    versions = platform.libc_ver(), torch.__version__, version("dace")
    return repr((cpu_name(), instruction_sets(), versions, code_hash("hotloop")))


def compiler() -> str | None:
    """The compilers' files, and DaCe's settings, which hold the other flags. None without a compiler."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("DACE_compiler")}
    text, name = _dace_configuration(), variables.get("DACE_compiler_cpu_executable")
    with suppress(yaml.YAMLError, LookupError, TypeError):
        name = name or yaml.safe_load(text)["compiler"]["cpu"]["executable"]
    found = [shutil.which(each) for each in (name or os.environ.get("CXX") or "c++", compiler_name())]
    if not all(found):
        return None
    files = [Path(str(each)).resolve() for each in found]
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return repr((stamps, sorted(variables.items()), text))


def _dace_configuration() -> bytes:
    for name in (".dace.conf", os.environ.get("DACE_CONFIG", os.path.expanduser("~/.dace.conf"))):
        with suppress(OSError):
            return Path(name).read_bytes()
    return b""
