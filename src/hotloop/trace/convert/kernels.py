"""Which kernels communicate, and what their names and those of their ops say."""

import re
from functools import lru_cache

_NCCL = re.compile(r"(nccl|rccl|msccl)\w*kernel", re.IGNORECASE)
_ALL = "(?:(?<![A-Za-z])all|All)_?"
_COLLECTIVES = {
    "reduce_scatter": re.compile("[Rr]educe_?[Ss]catter"),
    "all_gather": re.compile(f"{_ALL}[Gg]ather"),
    "all_to_all": re.compile(rf"{_ALL}([Tt]o|2)_?[Aa]ll|deep_ep::\w+::(dispatch|combine)$"),
    "all_reduce": re.compile(f"{_ALL}[Rr]educe|cross_device_reduce"),
}


def _function(name: str) -> str:
    """Without template arguments and parameters, whose names say nothing about what it does."""
    name = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    return re.split("[<(]", name, maxsplit=1)[0]


@lru_cache(maxsize=4096)
def is_nccl(kernel: str) -> bool:
    return bool(_NCCL.match(_function(kernel)))


@lru_cache(maxsize=4096)
def collective_named(name: str) -> str | None:
    """Of a kernel or an operator outside NCCL, such as vLLM's all-reduces or those of symmetric memory."""
    if name.startswith("triton_"):  # Inductor names a kernel after its neighbours in the graph too.
        return None
    return next((kind for kind, pattern in _COLLECTIVES.items() if pattern.search(_function(name))), None)
