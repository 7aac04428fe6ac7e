"""A single-precision program rewritten in double precision, to measure its own rounding error."""

import hashlib
import re
from dataclasses import replace

from hotloop.measure.source import Source

WIDER = {"float32": "float64", "complex64": "complex128"}

_REWRITES = {
    r"\bfloat\b": "double",
    r"\bdace::float32\b": "dace::float64",
    r"\bdace::complex64\b": "dace::complex128",
    r"\bComplex64(?=Zero|Pone)": "Complex128",
    r"\b(cblas_|LAPACKE_)s": r"\1d",
    r"\b(cblas_|LAPACKE_)c": r"\1z",
}


def widen(source: Source) -> Source:
    """Only a rewrite of the text: the result may not build, and its outputs must be checked for sense."""
    body = source.body
    for pattern, wider in _REWRITES.items():
        body = re.sub(pattern, wider, body)
    return replace(
        source,
        key=hashlib.sha256(f"{source.key} widened".encode()).hexdigest()[:24],
        body=body,
        arguments=tuple(replace(item, dtype=WIDER.get(item.dtype, item.dtype)) for item in source.arguments),
    )
