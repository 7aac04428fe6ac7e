"""A failed assertion as a DaCe tasklet: the one side effect that the tree can hold."""

import re
from collections.abc import Sequence
from typing import Any

from dace import Language, nodes

_CODE = re.compile(r'fputs\("((?:\\[0-7]{3})*)\\n", stderr\); abort\(\);')


def abort_tasklet(message: str, connectors: Sequence[str]) -> nodes.Tasklet:
    literal = "".join(f"\\{byte:03o}" for byte in message.encode())
    code = f'fputs("{literal}\\n", stderr); abort();'
    if connectors:
        values = f'"%s{" %.17g" * len(connectors)}\\n", "{literal}", {", ".join(connectors)}'
        code = f"fprintf(stderr, {values}); abort();"
    return nodes.Tasklet("abort", dict.fromkeys(connectors), {}, code, Language.CPP, side_effects=True)


def abort_message(node: Any) -> str | None:
    """None for any other node."""
    found = _CODE.fullmatch(node.code.as_string) if isinstance(node, nodes.Tasklet) else None
    return bytes(int(digits, 8) for digits in found[1].split("\\")[1:]).decode() if found else None
