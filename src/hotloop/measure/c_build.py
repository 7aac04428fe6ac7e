"""Builds hotloop's own C. A function is compiled once, and linked into every candidate that calls it."""

import time
from collections.abc import Sequence
from pathlib import Path

from hotloop.codegen.c import preamble, reachable
from hotloop.measure.binary import entry_name
from hotloop.measure.source import NAME, Source
from hotloop.runtime.compiler import find_compiler
from hotloop.support.cache import Cache, key
from hotloop.support.codehash import code_hash

OBJECTS = Cache("objects")
# Two object files may hold the same function, and one may call a function that this library does not need.
_SHARED = '__attribute__((weak, visibility("hidden")))'


class CBuilder:
    def __init__(self) -> None:
        self.compiler = find_compiler()
        self.key = key(self.compiler.key, code_hash(__name__))

    def build(self, batch: Sequence[Source], library: Path, seconds: float) -> None:
        """Raises Rejected."""
        deadline, versions = time.monotonic() + seconds, [source.c for source in batch if source.c]
        functions = reachable([function for version in versions for function in version.callees])
        entries = {each: f"{key(self.key, each.name, each.helpers)}.o" for each in functions}
        objects = {each: OBJECTS.find(entry) for each, entry in entries.items()}
        if new := [each for each, found in objects.items() if not found]:
            text = preamble(*new) + "".join(f"{_SHARED} {each.signature};\n" for each in functions)
            text += "".join(f"{_SHARED} {each.signature} {{\n{each.body}\n}}\n" for each in new)
            made = OBJECTS.make(
                [entries[each] for each in new],
                lambda path: self.compiler.compile(text, path, seconds, "-c", "-ffunction-sections"),
            )
            objects |= dict(zip(new, made, strict=True))
        # Names of one file are all given: another build may replace one by a file with other neighbours.
        files = map(str, objects.values())
        text = preamble(*versions) + "".join(f"{each.signature};\n" for each in functions)
        text += "".join(f'#line 1 "{s.key}"\n{s.body.replace(NAME, entry_name(s.key))}' for s in batch)
        libraries = ["-lopenblas"] * any(source.environments for source in batch) + ["-lm"]
        # What is left here runs once in a call.
        flags = "-O0", "-shared", "-Wl,-z,defs,--gc-sections", *files, *libraries
        self.compiler.compile(text, library, deadline - time.monotonic(), *flags)
