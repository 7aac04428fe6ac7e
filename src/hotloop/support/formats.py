"""Stored formats. Each has a version, opens every earlier one through migrations, and refuses a newer one."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text, write_json

T = TypeVar("T")


@dataclass(frozen=True)
class Format:
    name: str
    """As in "this file is not a schedule"."""
    remedy: str
    migrations: tuple[Callable[[Any], Any], ...] = ()
    """The first turns the content of version 1 into that of version 2, and so on."""

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def upgrade(self, content: T, version: object, origin: object) -> T:
        """Any content, such as a table, as the present version has it."""
        if type(version) is not int or version < 1:
            raise self.damaged(origin, "its format version is missing, or no whole number from 1 up")
        if version > self.version:
            raise HotloopError(
                f"{origin}: format version {version} is from a newer hotloop, and this one reads up to "
                f"{self.version}. Upgrade hotloop."
            )
        try:
            for migrate in self.migrations[version - 1 :]:
                content = migrate(content)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise self.damaged(origin, repr(error)) from None
        return content

    def current(self, document: Any, origin: object) -> dict[str, Any]:
        """A parsed JSON object with a `version`, as the present version has it."""
        version = document.get("version") if isinstance(document, dict) else None
        return self.upgrade(document, version, origin) | {"version": self.version}

    def convert(self, document: Any, kind: type[T], origin: object) -> T:
        """`kind` is a dataclass, a TypedDict or a msgspec Struct. Keys that it lacks are left out."""
        import msgspec  # The runtime uses this module, and has to do without.

        try:
            return msgspec.convert(self.current(document, origin), kind)
        except msgspec.ValidationError as error:
            raise self.damaged(origin, error) from None

    def read(self, path: Path, kind: type[T]) -> T:
        return self.convert(self.parse(read_text(path), path), kind, path)

    def read_whole(self, path: Path, kind: type = dict) -> dict[str, Any]:
        """The document with all its keys, once those that `kind` names are checked."""
        document = self.current(self.parse(read_text(path), path), path)
        self.convert(document, kind, path)
        return document

    def parse(self, text: str | bytes, origin: object) -> Any:
        try:
            return json.loads(text)  # msgspec's own parser refuses NaN and Infinity, which results hold.
        except (ValueError, RecursionError) as error:
            raise self.damaged(origin, f"invalid JSON: {error}") from None

    def stamp(self, document: Mapping[str, Any]) -> dict[str, Any]:
        return {"version": self.version, **document}

    def write(self, path: Path, document: Mapping[str, Any]) -> None:
        write_json(path, self.stamp(document))

    def damaged(self, origin: object, cause: object) -> HotloopError:
        return HotloopError(f"{origin}: not {self.name}, or cut off ({cause}). {self.remedy}")
