"""The error that users see as one message, without a traceback."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


class HotloopError(Exception):
    """Bad input or a missing tool. The message names the file, the cause and the remedy."""


def refuse_full_disk(complaint: str, place: object) -> None:
    """A full disk is no fault of a program's, so it must not be kept as that program's result."""
    if cause := next((text for text in _NO_ROOM if text in complaint), None):
        raise HotloopError(f"{place}: {cause}. Make room, and run the command again.")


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
