"""Decoding a large JSON file into typed records, with errors that name the place."""

import json
import re
from pathlib import Path
from typing import TypeVar

import msgspec

from hotloop.support.errors import HotloopError
from hotloop.support.files import decode_text, read_bytes
from hotloop.trace.pytorch.mend import mended

T = TypeVar("T")
MAX_BYTES = 2**31
ABSENT = msgspec.Raw()
_REMEDY = "Record it again, and let the profiler stop before the process ends."


def read_json(path: Path, kind: type[T], what: str) -> T:
    if path.name.lower().removesuffix(".gz").endswith(".et"):
        raise HotloopError(f"{path}: is an ET already, by its name. Name a {what}, which is JSON.")
    data = read_bytes(path, MAX_BYTES)
    if json.detect_encoding(data) != "utf-8":
        data = decode_text(data, path).encode()
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError:
            return msgspec.json.decode(data := mended(data), type=kind)
    except msgspec.ValidationError as error:
        raise HotloopError(f"{path}: is no {what}: {error}. Check the path.") from None
    except msgspec.DecodeError as error:
        raise HotloopError(f"{path}: {_fault(data, str(error))}") from None
    except UnicodeDecodeError:
        decode_text(data, path)
        raise
    except RecursionError:
        raise HotloopError(f"{path}: nested too deeply for a {what}. Check the path.") from None


def _fault(data: bytes, message: str) -> str:
    if not data or data.isspace():
        return f"the file is empty. {_REMEDY}"
    if not (found := re.search(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)", message)):
        lines = data.count(b"\n") + 1
        return f"the JSON is cut off at line {lines} (byte {len(data)}). {_REMEDY}"
    offset = int(found[2])
    line, start = data.count(b"\n", 0, offset) + 1, data.rfind(b"\n", 0, offset) + 1
    near = data[max(start, offset - 40) : offset + 20].split(b"\n")[0].decode(errors="replace").strip()
    return (
        f"invalid JSON at line {line}, column {offset - start + 1}: {found[1]}, near {near!r}. Correct it. "
        "PyTorch writes such host traces when a record_function label has a quote, "
        "which `hotloop.capture` prevents."
    )
