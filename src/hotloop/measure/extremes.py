"""A program whose minima and maxima give NaN as NumPy's do. DaCe's give their last operand."""

import hashlib
import re
from dataclasses import replace

from hotloop.measure.source import SCALAR_BUILD, Source, with_flags

_FUNCTIONS = "".join(
    f"""
template <class A> A nan_{name}(A a) {{ return a; }}
template <class A, class... B> auto nan_{name}(A a, B... b) {{
    return a != a ? a : {name}(a, nan_{name}(b...));
}}
template <class T> struct nan_{name.title()} {{
    static T reduce(T* total, T x) {{ return *total = nan_{name}(*total, x); }}
    static T reduce_atomic(T* total, T x) {{
        #pragma omp critical
        x = reduce(total, x);
        return x;
    }}
}};
"""
    for name in ("min", "max")
)
_EXTREME = re.compile(r"(?<![\w:.])(m(?:in|ax)\()|dace::wcr_fixed<dace::ReductionType::(M(?:in|ax)), ")


def keeping_nan(source: Source) -> Source | None:
    """None if the program has neither."""
    body, count = _EXTREME.subn(lambda found: f"nan_{found[1] or found[2] + '<'}", source.body)
    key = hashlib.sha256(f"{source.key} keeping NaN".encode()).hexdigest()[:24]
    changed = replace(source, key=key, body=_FUNCTIONS + body, shareable=False)
    return with_flags(changed, SCALAR_BUILD) if count else None
