"""The function that `hotloop.jit` returns. Only a call that no cached variant takes imports the compiler."""

import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from hotloop.dispatch.variant import MATCH, Loaded, Store, Variant, threads
from hotloop.runtime.launch import MISS, Compiled, fingerprint, is_users
from hotloop.support.errors import HotloopError, MachineError

if TYPE_CHECKING:
    from hotloop.dispatch.explaining import Explanation
    from hotloop.dispatch.tuning import Tuning

MOST_COMPILATIONS = 32
"""Of one function in one process. Further kinds of call run in Python."""


class _Shared:
    """isl and the planner's tables are not made for threads."""

    lock = threading.RLock()
    state = threading.local()
    has_warned = False


# A fork waits for the compiler, whose half-imported modules the child could never finish.
os.register_at_fork(
    before=lambda: _Shared.lock.acquire(),
    after_in_parent=lambda: _Shared.lock.release(),
    after_in_child=lambda: setattr(_Shared, "lock", threading.RLock()),
)


@contextmanager
def as_python() -> Iterator[None]:
    """While a function is checked, those that it calls compile nothing."""
    before, _Shared.state.is_checking = getattr(_Shared.state, "is_checking", False), True
    try:
        yield
    finally:
        _Shared.state.is_checking = before


def compiler_lock() -> Any:
    return _Shared.lock


class Dispatcher(Compiled):
    def __init__(
        self,
        function: FunctionType,
        strict: bool = False,
        cache: bool = True,
        schedules: dict[str, str] | None = None,
    ) -> None:
        """`schedules` are tried first, by the fingerprint of a function or a stretch."""
        functools.update_wrapper(self, function)
        self.py_func, self.strict, self._cache = function, strict, cache
        is_disabled = os.environ.get("HOTLOOP_DISABLE_JIT", "0") not in ("", "0")
        self.disabled_by = "HOTLOOP_DISABLE_JIT is set" * is_disabled
        self.is_useful = True
        """False once Python has won all its calls so far. A caller may then do without this object."""
        self.compilations = 0
        self._schedules = schedules or {}
        self._launchers: tuple[Callable[..., Any], ...] = ()
        self._active: list[Loaded] = []
        self._stored: list[Loaded] | None = None
        self._store: Store | None = None
        self._drivers: dict[tuple, Callable[..., Any]] = {}
        self._callees: dict[Any, Dispatcher] = {}
        self._family: list[Dispatcher] = []
        """The stretches and callees that it was cut into, and theirs."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for launch in self._launchers:
            result = launch(self.py_func, args, kwargs)
            if result is not MISS:
                return result
        return self.call_slowly(args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        """By its name, as a function is."""
        return self.py_func.__qualname__

    def __repr__(self) -> str:
        return f"hotloop.jit({self.py_func!r})"

    @property
    def reasons(self) -> list[str]:
        """Why Python has run the calls so far, or parts of them."""
        variants = (each.variant for owner in (self, *self._family) for each in owner._active)
        return list(dict.fromkeys(filter(None, (self.disabled_by, *(each.reason for each in variants)))))

    def tune(self, /, *args: Any, budget: float = 60.0, **kwargs: Any) -> "Tuning":
        """Searches for `budget` seconds for the fastest kernel for such a call, on copies."""
        from hotloop.dispatch.tuning import tune
        from hotloop.search.options import Options

        return tune(self, args, kwargs, Options(budget=budget, threads=threads()))

    def explain(self, /, *args: Any, **kwargs: Any) -> "Explanation":
        """What runs for such a call and how fast, to print or to show in a notebook."""
        from hotloop.dispatch.explaining import explain

        return explain(self, args, kwargs)

    def call_slowly(self, args: tuple, kwargs: dict[str, Any]) -> Any:
        function = self.py_func
        if self.disabled_by or getattr(_Shared.state, "is_checking", False):
            return function(*args, **kwargs)
        if observe := getattr(_Shared.state, "observe", None):
            observe(self, args, kwargs)
        try:
            with _Shared.lock:
                loaded, size, others = self.find(args, kwargs) or self.compile(args, kwargs)
        except MachineError as error:
            if self.strict:
                raise
            self.disabled_by = str(error)
            if not _Shared.has_warned:
                _Shared.has_warned = True
                warnings.warn(
                    f"hotloop.jit runs functions as plain Python: {error}", RuntimeWarning, stacklevel=3
                )
            loaded = None
        if loaded is None:
            return function(*args, **kwargs)
        value = MISS
        if size > loaded.variant.limit:
            with _Shared.lock:
                from hotloop.dispatch.admission import admit
                from hotloop.dispatch.checking import Example

            if loaded not in self._active:
                self._active.append(loaded)  # Should the call raise, the next one need not compile again.
            with as_python():
                chosen, value = admit(loaded, others, Example(function, args, kwargs), size)
            self.adopt(chosen, is_new=True)
        else:
            self.adopt(chosen := loaded, is_new=False)
        value = chosen.launch(function, args, kwargs) if value is MISS else value
        return function(*args, **kwargs) if value is MISS else value

    @contextmanager
    def observed(self, observe: Callable[["Dispatcher", tuple, dict[str, Any]], None]) -> Iterator[None]:
        """`observe` sees the next call of each stretch, before it is made."""
        for each in self._family:
            each._launchers, each.is_useful = (), True
        _Shared.state.observe = observe
        try:
            yield
        finally:
            _Shared.state.observe = None

    def find(self, args: tuple, kwargs: dict[str, Any]) -> tuple[Loaded, int, Iterator[Loaded]] | None:
        if self._stored is None:
            self._store = Store(self.py_func.__code__)
            self._stored = [
                Loaded(each)
                for each in self._store.read()
                if self._cache and not (self.strict and each.is_refused)
            ]
        for loaded in (*self._active, *self._stored):
            if (size := loaded.launch(self.py_func, args, kwargs, MATCH)) is not MISS and loaded.load():
                return loaded, size, iter(())
        return None

    def compile(self, args: tuple, kwargs: dict[str, Any]) -> tuple[Loaded | None, int, Iterator[Loaded]]:
        from hotloop.dispatch.compiling import variants

        self.compilations += 1
        if self.compilations > MOST_COMPILATIONS:
            if self.compilations == MOST_COMPILATIONS + 1:
                text = f"`{self.py_func.__name__}` was compiled {MOST_COMPILATIONS} times."
                text += " Other kinds of call run in Python."
                warnings.warn(text, RuntimeWarning, stacklevel=4)
            return None, 0, iter(())
        schedule = self._schedules.get(fingerprint(self.py_func.__code__))
        found = variants(self.py_func, args, kwargs, self.compilations < 3, schedule)
        first = next(found)
        if not first.variant.library:
            self._save(first.variant)
        size = first.launch(self.py_func, args, kwargs, MATCH)
        return (None, 0, found) if size is MISS else (first, size, found)

    def _save(self, variant: Variant) -> None:
        if self._cache and self._store:
            self._store.write(variant)

    def adopt(self, loaded: Loaded, is_new: bool) -> None:
        """From now on it takes the calls that pass its guards."""
        variant = loaded.variant
        if self.strict and variant.is_refused:
            raise HotloopError(refusal_text(self.py_func, variant))
        with _Shared.lock:
            instead = self.driver(variant) if variant.reason else None
            loaded.allow(instead)
            self._active = [
                loaded,
                *(each for each in self._active if each.variant.launcher != variant.launcher),
            ]
            self._launchers = tuple(each.launch for each in self._active)
            self.is_useful = any(not each.variant.reason or each.variant.cut for each in self._active)
            if is_new:
                self._save(variant)

    def driver(self, variant: Variant) -> Callable[..., Any]:
        """What Python runs in the place of a kernel."""
        if not variant.cut:
            return self.py_func
        if (cut := tuple(variant.cut)) not in self._drivers:
            from hotloop.dispatch.splitting import split

            first = self.py_func.__code__.co_firstlineno
            found = split(
                self.py_func, (cut[0] + first, cut[1], cut[2] + first, cut[3]), self._sibling, self._callee
            )
            self._drivers[cut] = found or self.py_func
        return self._drivers[cut]

    def _callee(self, function: Any) -> Any:
        """A function of the user's that the driver calls is compiled, and cut, in its turn."""
        if type(function) is MethodType:
            own = self._callee(function.__func__)
            return function if own is function.__func__ else MethodType(own, function.__self__)
        if not is_users(function) or (
            function.__code__ in self._callees and self._callees[function.__code__].py_func is not function
        ):
            return function
        if function.__code__ not in self._callees:
            self._callees[function.__code__] = self._sibling(function)
        return self._callees[function.__code__]

    def _sibling(self, function: FunctionType) -> "Dispatcher":
        own = type(self)(function, cache=self._cache, schedules=self._schedules)
        own._callees, own._family = self._callees, self._family
        self._family.append(own)
        return own


def refusal_text(function: Callable, variant: Variant) -> str:
    import linecache

    file, number = variant.line or ("", 0)
    source = linecache.getline(file, number).strip()
    return (
        f"{file}:{number}: `{function.__name__}` cannot be compiled whole: {variant.reason}."
        + f"\n    {source}" * bool(source)
    )
