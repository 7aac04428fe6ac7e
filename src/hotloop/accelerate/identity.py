"""What shapes a kernel besides its part. It is found without starting a process."""

import platform
import shutil
from functools import cache
from pathlib import Path

import torch

from hotloop.measure.machine import cpu_name, instruction_sets
from hotloop.runtime.compiler import compiler_name, narrowing_flags
from hotloop.support.codehash import code_hash


@cache
def software_and_cpu() -> str:
    """hotloop's code holds the lowering, the schedules, the checks and the compiler's flags."""
    versions = platform.libc_ver(), torch.__version__
    return repr((cpu_name(), instruction_sets(), versions, code_hash("hotloop")))


def compiler() -> str | None:
    """None without one."""
    if not (found := shutil.which(compiler_name())):
        return None
    file = Path(found).resolve()
    return repr((str(file), file.stat().st_size, file.stat().st_mtime_ns, narrowing_flags()))
