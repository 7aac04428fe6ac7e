"""From a call's arguments to the values of an SDFG's arguments and symbols."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hotloop.runtime.interface import Interface, constant_text, decode
from hotloop.runtime.sizing import Sizing
from hotloop.support.errors import HotloopError


class OtherConstantError(HotloopError):
    """An argument differs from the value that was built into the program."""


class _Text(str):
    """Stands for a default that is no number."""

    __repr__ = str.__str__


class Binding:
    def __init__(
        self, signature: Sizing, interface: Interface, captured: Mapping[str, Callable[[], Any]]
    ) -> None:
        """`captured` gives the global arrays that the caller need not pass."""
        self._signature, self._captured = signature, captured
        self._constants = {each.name: each.constant for each in interface.parameters if each.constant}
        kind, found = inspect.Parameter, {}
        for each in interface.parameters:
            default = (
                decode(each.default) if each.default else each.other_default and _Text(each.other_default)
            )
            how = kind.KEYWORD_ONLY if each.keyword_only else kind.POSITIONAL_OR_KEYWORD
            found[each.name] = kind(each.name, how, default=kind.empty if default is None else default)
        for name in [*signature.arguments, *signature.symbols]:
            absent = None if name in signature.symbols else kind.empty
            absent = decode(interface.captured[name]) if name in interface.captured else absent
            # DaCe calls a global array `__g_NAME`.
            keyword = name.removeprefix("__g_")
            found.setdefault(
                name, kind(name if keyword in found else keyword, kind.KEYWORD_ONLY, default=absent)
            )
        self._names = {each.name: name for name, each in found.items()}
        self.python = inspect.Signature([each for name, each in found.items() if name not in captured])

    def places(self, count: int, keywords: Iterable[str]) -> list[str]:
        """The name of each value of a call with so many positional arguments and these keywords."""
        return [self._names[keyword] for keyword in (*list(self.python.parameters)[:count], *keywords)]

    def __call__(self, args: tuple, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument, and the symbols that were given."""
        signature = self._signature
        try:
            bound = self.python.bind(*args, **kwargs)
        except TypeError as error:
            raise HotloopError(f"{signature.origin}: {error}. It takes {self.python}.") from None
        bound.apply_defaults()
        given = {self._names[keyword]: value for keyword, value in bound.arguments.items()}
        given |= {name: value() for name, value in self._captured.items()}
        for name, constant in self._constants.items():
            if (text := constant_text(given[name])) != constant:
                raise OtherConstantError(
                    f"{signature.origin}: `{name}` was built in as {constant}. Tune again for {text}."
                )
        symbols = (name for name in signature.symbols if given[name] is not None)
        return {name: given[name] for name in (*signature.arguments, *symbols)}
