"""Loads `runner.c`, and hands it the functions of PyTorch's stable C interface."""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from hotloop.accelerate import identity
from hotloop.accelerate.store import KERNELS
from hotloop.runtime.compiler import find_compiler
from hotloop.runtime.library import address_of
from hotloop.support.cache import key

Word = IntEnum(
    "Word",
    "END GIVEN APART PLACE KERNEL TENSOR WHOLE VALUE STRING LIST OPTIONAL CALL KEEP DROP FREE",
    start=0,
)
DONE, UNFIT, FAILED = range(3)
_FUNCTIONS = """
aoti_torch_get_data_ptr aoti_torch_get_dtype aoti_torch_get_device_type aoti_torch_get_dim
aoti_torch_get_sizes aoti_torch_get_strides aoti_torch_empty_strided aoti_torch_create_tensor_from_blob
aoti_torch__reinterpret_tensor aoti_torch_new_tensor_handle aoti_torch_copy_ aoti_torch_delete_tensor_object
torch_new_list_reserve_size torch_list_push_back torch_new_stable_ivalue torch_new_string_handle
aoti_torch_call_dispatcher
"""
"""In the order of the struct `Torch`."""
_BUILD_S = 120.0


@cache
def _torch() -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))


@cache
def code_of(value: Any) -> int | None:
    """Of a type, a layout or a memory format, if the interface has one."""
    kind = {torch.dtype: "dtype", torch.layout: "layout", torch.memory_format: "memory_format"}[type(value)]
    getter = getattr(_torch(), f"aoti_torch_{kind}_{str(value).removeprefix('torch.')}", None)
    return getter() if getter else None


@cache
def runner() -> Callable[[int, int, int, int], int]:
    """Takes the addresses of the steps, of the tensors and of the arena, and the arena's size."""
    text = Path(__file__).with_suffix(".c").read_text(encoding="utf-8")
    path = KERNELS.get(
        f"{key(identity.software_and_cpu())}.so",
        lambda path: find_compiler().compile(text, path, _BUILD_S, "-shared", "-O1"),
    )
    run = ctypes.CDLL(str(path)).hotloop_run
    run.argtypes = [ctypes.c_void_p] * 4 + [ctypes.c_int64]
    addresses = [address_of(getattr(_torch(), name)) for name in _FUNCTIONS.split()]
    return partial(run, (ctypes.c_void_p * len(addresses))(*addresses))
