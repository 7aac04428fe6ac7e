"""A saved `tuned.sdfg` as a function. DaCe is imported only for one that holds no kernel."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hotloop.runtime.interface import Interface, sealed_interface
from hotloop.runtime.kernel import Kernel
from hotloop.runtime.tuned import Tuned
from hotloop.support.files import read_text


def load(path: Path) -> Tuned:
    file = path / "tuned.sdfg" if path.is_dir() else path
    return function_of(read_text(file), str(file))


def function_of(text: str, origin: str, captured: Mapping[str, Any] | None = None) -> Tuned:
    """`captured` gives the present value of each global array, in place of the stored one."""

    def through_dace(text: str, interface: Interface | None = None) -> Tuned:
        from hotloop.search.dace_function import dace_function

        return dace_function(text, origin, captured, interface)

    document = None
    with suppress(ValueError, RecursionError):  # DaCe's reader says what is wrong with it.
        document = json.loads(text)
    stored = sealed_interface(document, origin)
    if not (stored and stored.contract and stored.kernel):
        return through_dace(text)
    general = (lambda: through_dace(stored.general_sdfg or "", stored.general)) if stored.general else None
    return Tuned(stored.contract, stored, Kernel.build(stored.kernel, origin), general, captured)
