"""The function that `hotloop.jit` returns. Only a call that no cached variant takes imports the compiler."""

import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from hotloop.dispatch.variant import GROWTH, MATCH, Loaded, Store, Variant, threads
from hotloop.runtime.launch import MISS, Compiled, fingerprint, is_users
from hotloop.support.errors import HotloopError, MachineError

if TYPE_CHECKING:
    from hotloop.dispatch.explaining import Explanation
    from hotloop.dispatch.tuning import Tuning

MOST_COMPILATIONS = 32
"""Of one function in one process. Further kinds of call run in Python."""
_PATIENT_CALLS, _PATIENT_COMPILATIONS = 32, 4
"""After so many of either without a kernel, Python runs a cut function, or a part of it, as it is."""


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
        is_part: bool = False,
    ) -> None:
        """`schedules` are tried first, by the fingerprint of a function or a stretch.

        A part is a stretch or a callee of a function that was cut. Python could run it without this object.
        """
        functools.update_wrapper(self, function)
        self.py_func, self.strict, self._cache = function, strict, cache
        is_disabled = os.environ.get("HOTLOOP_DISABLE_JIT", "0") not in ("", "0")
        self.disabled_by = "HOTLOOP_DISABLE_JIT is set" * is_disabled
        self.is_useful = True
        """False once Python has won all its calls so far. A caller may then do without this object."""
        self.compilations, self.is_part = 0, is_part
        self._calls, self._limit = 0, 0
        """How often Python has run it, and the size of a call from which its parts get another chance."""
        self._parts: set[Dispatcher] = set()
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
                chosen, value = admit(loaded, others, Example(function, args, kwargs, self.is_part), size)
            self.adopt(chosen, is_new=True)
        else:
            self.adopt(chosen := loaded, is_new=False)
        value = chosen.launch(function, args, kwargs) if value is MISS else value
        return function(*args, **kwargs) if value is MISS else value

    @contextmanager
    def observed(self, observe: Callable[["Dispatcher", tuple, dict[str, Any]], None]) -> Iterator[None]:
        """`observe` sees the next call of each stretch, before it is made."""
        for each in self._family:
            each._launchers, each.is_useful, each._calls = (), True, 0
        _Shared.state.observe = observe
        try:
            yield
        finally:
            _Shared.state.observe = None

    def find(self, args: tuple, kwargs: dict[str, Any]) -> tuple[Loaded, int, Iterator[Loaded]] | None:
        if self._stored is None:
            self._store = Store(self.py_func.__code__, self.is_part)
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
        found = variants(self.py_func, args, kwargs, self.compilations < 3, schedule, self.is_part)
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
            loaded.allow(functools.partial(self._in_python, self.driver(variant)) if variant.reason else None)
            self._active = [
                loaded,
                *(each for each in self._active if each.variant.launcher != variant.launcher),
            ]
            self._launchers = tuple(each.launch for each in self._active)
            self._judge()
            if is_new:
                self._save(variant)

    def _judge(self) -> None:
        is_patient = self._calls < _PATIENT_CALLS and len(self._active) < _PATIENT_COMPILATIONS
        self.is_useful = self._may_have_kernel(is_patient, set())

    def _may_have_kernel(self, is_patient: bool, seen: set["Dispatcher"]) -> bool:
        """With patience, what has not run yet counts too."""
        seen.add(self)
        if any(not each.variant.reason for each in self._active) or (is_patient and not self._calls):
            return True
        return any(each._may_have_kernel(is_patient, seen) for each in self._parts - seen)

    def _in_python(self, driver: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls between parts take time too, which only a kernel among them can win back."""
        if self._parts and not self.is_part and (size := _size(*args, *kwargs.values())) > self._limit:
            self._limit = GROWTH * size
            for each in (self, *self._family):
                each.is_useful, each._calls = True, 0
        if not self.is_useful:
            return self.py_func(*args, **kwargs)
        value = driver(*args, **kwargs)
        self._calls += 1
        if self._calls <= _PATIENT_CALLS:
            self._judge()
        return value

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
        self._parts.add(callee := self._callees[function.__code__])
        return callee if callee.is_useful else function

    def _sibling(self, function: FunctionType) -> "Dispatcher":
        own = type(self)(function, cache=self._cache, schedules=self._schedules, is_part=True)
        self._parts.add(own)
        own._callees, own._family = self._callees, self._family
        self._family.append(own)
        return own


def _size(*values: Any) -> int:
    return sum(
        each.size if type(each) is ndarray else abs(each) if type(each) is int else 1 for each in values
    )


def refusal_text(function: Callable, variant: Variant) -> str:
    import linecache

    file, number = variant.line or ("", 0)
    source = linecache.getline(file, number).strip()
    return (
        f"{file}:{number}: `{function.__name__}` cannot be compiled whole: {variant.reason}."
        + f"\n    {source}" * bool(source)
    )
