"""The error that users see as one message, without a traceback."""

import errno
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

KILLED = "it was killed from outside, perhaps because the machine ran out of memory"

_STORAGE = {
    os.strerror(errno.ENOSPC): "Make room",
    os.strerror(errno.EDQUOT): "Make room",
    os.strerror(errno.EFBIG): "Raise the file size limit (ulimit -f)",
    str(signal.strsignal(signal.SIGXFSZ)): "Raise the limit (ulimit -f)",
    os.strerror(errno.EROFS): "Use a place that you can write to",
    os.strerror(errno.EIO): "Check the disk",
    os.strerror(errno.ESTALE): "Check the file server",
}
_OTHERS = {
    KILLED: "Free some memory",
    os.strerror(errno.EMFILE): "Raise the limit (ulimit -n)",
    os.strerror(errno.EAGAIN): "Raise the limit on processes (ulimit -u)",
    # The dynamic loader's words for a library that is missing, or was damaged after it was built.
    "cannot open shared object file": "Check that the library is installed",
    "failed to map segment from shared object": "Raise the memory limit (ulimit -v)",
    "file too short": "Check the disk",
    "invalid ELF header": "Check the disk",
}


class HotloopError(Exception):
    """Bad input or a missing tool. The message names the file, the cause and the remedy."""


class MachineError(HotloopError):
    """A fault of the machine. It says nothing about a program, so it is never kept as a program's result."""


class StorageError(MachineError):
    """A file could not be written there. Another place may do."""


def refuse_machine_fault(complaint: str, place: object) -> None:
    """Faults cross processes and come from other programs as text, so they are known by their words."""
    for kind, remedies in ((StorageError, _STORAGE), (MachineError, _OTHERS)):
        if cause := next((text for text in remedies if text in complaint), None):
            detail = cause if kind is StorageError else " ".join(complaint.split())[:300]
            raise kind(f"{place}: {detail}. {remedies[cause]}, and run the command again.")


refuse_full_disk = refuse_machine_fault


@contextmanager
def one_message() -> Iterator[None]:
    """Ends the process with that message. What the locale cannot print is escaped."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            yield
        except OSError as error:
            refuse_full_disk(str(error), error.filename or "The output, the cache or the temporary folder")
            raise
    except HotloopError as error:
        sys.exit(f"Error: {error}")


def refuse_newer(path: object, found: int, known: int) -> None:
    if found > known:
        raise HotloopError(f"{path}: format version {found} is newer than {known}. Upgrade hotloop.")
