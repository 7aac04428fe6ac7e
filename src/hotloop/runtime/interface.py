"""What a call needs to know beyond the SDFG. It is stored in `tuned.sdfg`, under a key that DaCe ignores."""

import base64
import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hotloop.runtime.layout import Argument
from hotloop.support.formats import Format

KEY, SEAL = "hotloop", "hotloop_seal"
FORMAT = Format("a tuned program", "Tune the program again.")


@dataclass
class Parameter:
    name: str
    keyword_only: bool = False
    default: str | None = None
    """A number or an array, as `encode` gives it."""
    other_default: str | None = None
    """Any other, as `constant_text` gives it."""
    constant: str | None = None
    """The text of the value, if DaCe built it into the program."""


@dataclass
class Gather:
    """Every element of the argument `indices` serves as an index into an axis of `array`."""

    indices: str
    array: str
    size: str


@dataclass
class Contract:
    """What compiled code takes."""

    name: str
    arguments: tuple[Argument, ...]
    """The program's arguments and results."""
    symbols: dict[str, str]
    """With their types."""
    passed: tuple[Argument, ...]
    """What the code is given, in its order."""
    written: tuple[str, ...]
    unsafe: dict[str, str]
    """By array: the condition on sizes under which an access certainly leaves it."""


@dataclass
class KernelCode:
    source: str
    """The text of `kernel.c`."""
    header: str
    entry: str
    """C to follow the source. It defines `hotloop_entry(void **arguments)` and `hotloop_leave()`."""
    libraries: tuple[str, ...]
    flags: tuple[str, ...] = ()


@dataclass
class Interface:
    version: int
    parameters: list[Parameter]
    captured: dict[str, str]
    """The global arrays that the function only reads, with their values when it was tuned."""
    unsafe_sizes: dict[str, str]
    """By array: the isl set of the symbols' values at which an access certainly leaves it."""
    gathers: list[Gather]
    divisors: list[str] = field(default_factory=list)
    """Integer arguments by whose every element the program divides."""
    general_sdfg: str | None = None
    """The original with its numeric defaults as arguments. DaCe builds them in, so the tuned one has none."""
    general: "Interface | None" = None
    contract: Contract | None = None
    kernel: KernelCode | None = None
    """With the contract, all that a call needs. Without them, DaCe builds the SDFG."""


def seal(document: Mapping[str, Any]) -> str:
    """Tells whether an SDFG was edited after its kernel was stored in it."""
    rest = {name: part for name, part in document.items() if name != SEAL}
    return hashlib.sha256(json.dumps(rest).encode()).hexdigest()


def sealed_interface(document: Any, origin: str) -> Interface | None:
    """That of a document which holds a kernel and is as hotloop wrote it, and so needs no checks."""
    if not isinstance(document, dict) or SEAL not in document or document[SEAL] != seal(document):
        return None
    return _interface(FORMAT.current(document[KEY], origin))


def _interface(stored: dict[str, Any]) -> Interface:
    def arguments(some: list[dict[str, Any]]) -> tuple[Argument, ...]:
        plain = ({name: tuple(v) if isinstance(v, list) else v for name, v in each.items()} for each in some)
        return tuple(Argument(**each) for each in plain)  # type: ignore[arg-type]

    result = Interface(**stored)
    result.parameters = [Parameter(**each) for each in stored["parameters"]]
    result.gathers = [Gather(**each) for each in stored["gathers"]]
    result.general = stored["general"] and _interface(stored["general"])
    result.kernel = stored["kernel"] and KernelCode(**stored["kernel"])
    if contract := stored["contract"]:
        result.contract = Contract(**contract | {n: arguments(contract[n]) for n in ("arguments", "passed")})
    return result


def encode(value: Any) -> str:
    np.save(file := io.BytesIO(), np.asarray(value), allow_pickle=False)
    return base64.b64encode(file.getvalue()).decode()


def decode(text: str) -> Any:
    array = np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)
    return array if array.ndim else array[()]


def constant_text(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return repr(value.tolist())
    return repr(list(value) if isinstance(value, tuple) else value)
