"""Reading text as people save it, and writing files so that none is ever seen half-written."""

import codecs
import gzip
import json
import os
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from hotloop.support.errors import HotloopError, refuse_machine_fault, refuse_newer

MAX_TEXT_BYTES = 256 * 2**20


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's contents, whether gzipped or not. `limit` applies to them unpacked."""
    too_large = HotloopError(f"{path}: larger than the limit of {limit / 2**20:g} MiB. Use a smaller file.")
    try:
        with path.open("rb") as file:
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            if os.fstat(file.fileno()).st_size > limit:
                raise too_large
            stream = gzip.GzipFile(fileobj=file) if zipped else file
            if zipped and file.seekable():
                # Skipping ahead unpacks without keeping anything, so a bomb takes no memory.
                if _could_exceed(file, limit) and stream.seek(limit + 1) > limit:
                    raise too_large
                stream.seek(0)
            data = stream.read(limit + 1)
    except FileNotFoundError:
        raise HotloopError(f"{path}: no such file. Check the path.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise HotloopError(f"{path}: the gzip data is cut off or damaged. Save the file again.") from None
    except OSError as error:
        raise HotloopError(f"{path}: {error.strerror}. Name a file that you can read.") from None
    if len(data) > limit:
        raise too_large
    return data


def _could_exceed(zipped: BinaryIO, limit: int) -> bool:
    """By the size that gzip notes at the end, which is that of the last member, modulo 4 GiB."""
    size = os.fstat(zipped.fileno()).st_size
    noted = int.from_bytes(os.pread(zipped.fileno(), 4, max(size - 4, 0)), "little")
    return noted > limit or noted < size


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """The file's text with LF line ends, whether gzipped or not, in UTF-8 or (with a BOM) UTF-16."""
    return decode_text(read_bytes(path, limit), path)


def decode_text(data: bytes, path: Path) -> str:
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise HotloopError(
            f"{path}: byte {error.start} is not UTF-8 text (line {line}). Save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """One of hotloop's own documents, of this format version or an earlier one."""
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise HotloopError(f"{path}: not valid JSON ({error}). Make the file again.") from None
    if not (isinstance(document, dict) and isinstance(found := document.get("version"), int)):
        raise HotloopError(f"{path}: has no format version, so it is not hotloop's. Check the path.")
    refuse_newer(path, found, version)
    return document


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


def cache_dir(name: str) -> Path:
    """The first of `cache_dirs`. Without any it is the usual folder, and writing there will fail."""
    return next(cache_dirs(name), cache_home() / name)


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute() / "hotloop"


def cache_dirs(name: str) -> Iterator[Path]:
    """The folders for a cache in which files can be written and run: the usual one, and a temporary one."""
    for home in (cache_home, _temporary_home):
        try:
            (folder := home() / name).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(b"0")
        except OSError:
            continue
        if not os.statvfs(folder).f_flag & os.ST_NOEXEC:
            yield folder


def _temporary_home() -> Path:
    """A user's processes share it by its name. It holds code, so nobody else may write there."""
    home = Path(tempfile.gettempdir(), f"hotloop-cache-{os.getuid()}")
    home.mkdir(mode=0o700, exist_ok=True)
    if (info := home.lstat()).st_uid != os.getuid() or info.st_mode & 0o022:
        raise PermissionError(home)
    return home
