"""Reading a user's inputs from an `.npz` file."""

import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np
import psutil

from hotloop.programs.pyfile import describe
from hotloop.support.errors import HotloopError

_REMEDY = "Write it with `np.savez(path, name=array, ...)`, one numeric array or scalar per argument."


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """The arrays by name. Nothing is unpickled, so the file cannot run code."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.filename.startswith("__MACOSX/")]
            check_memory(sum(member.file_size for member in members), str(path))
            arrays = {}
            for member in members:
                name = member.filename.removesuffix(".npy")
                try:
                    with archive.open(member) as file:
                        arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
                except (ValueError, MemoryError, TokenError) as error:
                    cause = f"`{name}` is not a numeric array ({describe(error)})"
                    raise HotloopError(f"{path}: {cause}. {_REMEDY}") from None
            return arrays
    except FileNotFoundError:
        raise HotloopError(f"{path}: no such file. Check the path.") from None
    except OSError as error:
        raise HotloopError(f"{path}: {error.strerror}. Name a file that you can read.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise HotloopError(f"{path}: empty, cut off or not an .npz file. {_REMEDY}") from None


def check_memory(size: int, origin: str) -> None:
    """Verification holds the inputs, the reference's outputs and a candidate's at once."""
    limit = psutil.virtual_memory().total // 4
    if size > limit:
        raise HotloopError(
            f"{origin}: the arrays take {math.ceil(size / 2**20):,} MiB, above the limit of a quarter of "
            f"this machine's memory ({limit // 2**20:,} MiB). Use smaller sizes."
        )
