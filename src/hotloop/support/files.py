"""Reading text as people save it, and writing files so that none is ever seen half-written."""

import gzip
import io
import json
import os
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hotloop.support.errors import HotloopError, refuse_machine_fault

MAX_TEXT_BYTES = 256 * 2**20


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's contents, whether gzipped or not. `limit` applies to them unpacked."""
    too_large = HotloopError(f"{path}: larger than the limit of {limit / 2**20:g} MiB. Use a smaller file.")
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise too_large
            data = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(limit + 1)
    except FileNotFoundError:
        raise HotloopError(f"{path}: no such file. Check the path.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise HotloopError(f"{path}: the gzip data is cut off or damaged. Save the file again.") from None
    except OSError as error:
        raise HotloopError(f"{path}: {error.strerror}. Name a file that you can read.") from None
    if len(data) > limit:
        raise too_large
    return data


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """The file's text with LF line ends, whether gzipped or not, in UTF-8 or UTF-16."""
    return decode_text(read_bytes(path, limit), path)


def decode_text(data: bytes, path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise HotloopError(
            f"{path}: byte {error.start} is not UTF-8 text (line {line}). Save it as UTF-8."
        ) from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` once the block has ended without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # A failed write names no file.
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, document: object) -> None:
    write_text(path, json.dumps(document, indent=1) + "\n")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's complaints about an output into one message."""
    try:
        yield
    except OSError as error:
        refuse_machine_fault(str(error), path)
        raise HotloopError(
            f"{path}: {error.strerror or error}. Name a place that you can write to."
        ) from None


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yields a scratch folder, whose files move to `folder` once the block has ended without an error."""
    with writing(folder):
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        with tempfile.TemporaryDirectory(prefix=".hotloop-", dir=nearest) as scratch:
            yield Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            for file in Path(scratch).iterdir():
                file.replace(folder / file.name)
