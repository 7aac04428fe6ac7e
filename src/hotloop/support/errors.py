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
    "No usable temporary directory": "Set TMPDIR to a folder that you can write to, or raise `ulimit -f`",
}
_OTHERS = {
    KILLED: "Free some memory",
    os.strerror(errno.EMFILE): "Raise the limit (ulimit -n)",
    os.strerror(errno.EAGAIN): "Raise the limit on processes (ulimit -u)",
    "can't start new thread": "Raise the limits on processes and memory (ulimit -u, ulimit -v)",
    # The dynamic loader's words for a library that is missing, or was damaged after it was built.
    "cannot open shared object file": "Check that the library is installed",
    "failed to map segment from shared object": "Raise the memory limit (ulimit -v)",
    "file too short": "Check the disk",
    "invalid ELF header": "Check the disk",
}
NO_MEMORY = "a temporary array does not fit in memory"
"""What generated C says."""
_NO_MEMORY = (os.strerror(errno.ENOMEM), NO_MEMORY, "std::bad_alloc", "DefaultCPUAllocator")
"""How the system, C++ and PyTorch say MemoryError."""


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
            detail = cause if kind is StorageError else _one_line(complaint)
            raise kind(f"{place}: {detail}. {remedies[cause]}, and run the command again.")


def refuse_machine_error(error: BaseException, place: object) -> None:
    """Raises MachineError if the machine is behind an exception, for handlers that catch them all."""
    if isinstance(error, MachineError):
        raise error
    for cause in _causes(error):
        if isinstance(cause, MemoryError) or any(text in str(cause) for text in _NO_MEMORY):
            detail = f" ({_one_line(str(cause))})" if str(cause) else ""
            raise MachineError(f"The machine ran out of memory{detail}. Free some, or use smaller sizes.")
        refuse_machine_fault(str(cause), getattr(cause, "filename", None) or place)


def _one_line(text: str) -> str:
    return " ".join(text.split())[:300].rstrip(".")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__


@contextmanager
def one_message() -> Iterator[None]:
    """Ends the process with that message, as for Ctrl-C. What the locale cannot print is escaped."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        exit_if_explained(error)
        raise


def exit_if_explained(error: BaseException) -> None:
    """Returns only for a bug, which keeps its traceback."""
    # An import that is interrupted can fail with an error of its own.
    if any(isinstance(cause, KeyboardInterrupt) for cause in _causes(error)):
        sys.exit(128 + signal.SIGINT)
    if isinstance(error, HotloopError):
        sys.exit(f"Error: {error}")
    try:
        refuse_machine_error(error, "The output, the cache or the temporary folder")
    except MachineError as fault:
        sys.exit(f"Error: {fault}")
    if isinstance(error, PermissionError) and error.filename:
        sys.exit(f"Error: {error.filename}: {error.strerror}. Check its permissions.")
