"""The user's text in C, where it has to stay text."""

import linecache
import os
import re

from hotloop.tree.nodes import Line


def string(text: str) -> str:
    """A C literal."""
    plain = (
        chr(byte) if re.fullmatch(rb"[\w ,.:;()<>=+*/'-]", bytes([byte])) else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(plain)}"'


def comment(text: str) -> str:
    visible = "".join(each if each.isprintable() else " " for each in text)
    return f"/* {visible.replace('*/', '* /').replace('/*', '/ *')} */"


def quoted(line: Line | None) -> str:
    assert line
    source = linecache.getline(line.file, line.number).strip()[:100]
    return comment(f"{os.path.basename(line.file)}:{line.number}{': ' * bool(source)}{source}")
