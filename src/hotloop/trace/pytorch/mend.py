"""The invalid JSON that Kineto is known to write."""

import json
import re

_NO_VALUE = re.compile(rb'(?<!\\)": *(?:N/A|-?inf|-?nan)?(?= *(?:,|\r?\n *}|}))', re.IGNORECASE)
_UNESCAPED = re.compile(rb'("name": ")(.*?)(",\s*"pid": )|("traceName": ")(.*)(",?\r?$)', re.MULTILINE)


def mended(data: bytes) -> bytes:
    """A value that is left out or is no number becomes an empty text. Labels and paths are escaped."""
    return _NO_VALUE.sub(b'": ""', _UNESCAPED.sub(_escaped, data))


def _escaped(found: re.Match[bytes]) -> bytes:
    before, text, after = (each for each in found.groups() if each is not None)
    if b'"' not in text and b"\\" not in text and text.decode("latin-1").isprintable():
        return found[0]
    try:
        json.loads(b'"' + text + b'"')
    except ValueError:
        return before + json.dumps(text.decode(errors="replace"))[1:-1].encode() + after
    return found[0]
